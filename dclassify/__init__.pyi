from .balls import Birch as Birch
from .balls import SupportBallMachine as SupportBallMachine
from .bayes import NaiveBayesClassifier as NaiveBayesClassifier
from .data.folds import Folds as Folds
from .data.readers import read_table as read_table
from .data.writers import write_table as write_table
from .engine import ClusterError as ClusterError
from .engine import connect as connect
from .ensemble.bagging import BaggingClassifier as BaggingClassifier
from .ensemble.bagging import BaggingRegressor as BaggingRegressor
from .ensemble.boosting import BoostingClassifier as BoostingClassifier
from .ensemble.integration import IntegrationClassifier as IntegrationClassifier
from .ensemble.integration import IntegrationRegressor as IntegrationRegressor
from .ensemble.integration import SolverError as SolverError
from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate as evaluate
from .neighbors import KNeighborsClassifier as KNeighborsClassifier
from .neighbors import KNeighborsRegressor as KNeighborsRegressor
from .networks import NeuralNetworkClassifier as NeuralNetworkClassifier
from .networks import NeuralNetworkRegressor as NeuralNetworkRegressor
from .networks import RBFNetworkClassifier as RBFNetworkClassifier
from .networks import RBFNetworkRegressor as RBFNetworkRegressor
from .rules import RuleClassifier as RuleClassifier
from .selection import Sweep as Sweep
from .selection import cross_val_predict as cross_val_predict
from .selection import cross_validate as cross_validate
from .store import load as load
from .store import save as save
from .svm import SVC as SVC
from .svm import SVR as SVR
from .svm import NuSVC as NuSVC
from .svm import NuSVR as NuSVR
from .trees import DecisionTreeClassifier as DecisionTreeClassifier
from .trees import DecisionTreeRegressor as DecisionTreeRegressor
from .trees.editing import TreeEditor as TreeEditor

__version__: str
__all__: list[str]
