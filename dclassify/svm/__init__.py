"""Support vector machines: four formulations of one problem, on one working-set solver."""

from dclassify.svm.classifiers import SVC, NuSVC
from dclassify.svm.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR"]
