"""BIRCH compression and the Support Ball Machine."""

from dclassify.balls.birch import Birch
from dclassify.balls.machine import SupportBallMachine
from dclassify.balls.regressor import SupportBallRegressor

__all__ = ["Birch", "SupportBallMachine", "SupportBallRegressor"]
