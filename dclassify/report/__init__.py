"""Tables as Matplotlib pictures, one-file HTML reports and Excel workbooks.

The names are listed in `__init__.pyi`, and imported on first use, as Matplotlib is slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
