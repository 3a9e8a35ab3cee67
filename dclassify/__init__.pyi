from .data.readers import read_table as read_table
from .engine import ClusterError as ClusterError
from .engine import connect as connect
from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate as evaluate
from .store import load as load
from .store import save as save

__version__: str
__all__: list[str]
