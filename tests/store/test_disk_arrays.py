import runpy
import sys

import numpy as np

from dclassify.engine import settings
from dclassify.store import disk_arrays


def test_a_platform_without_fcntl_keeps_and_deletes_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "spill_folder", lambda: tmp_path)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setitem(sys.modules, "fcntl", None)
        array = runpy.run_path(disk_arrays.__file__)["ArrayFolder"].create().put("a", np.arange(3))
        assert np.asarray(array).tolist() == [0, 1, 2]
        del array
    assert not list(tmp_path.iterdir())
