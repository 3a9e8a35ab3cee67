"""BIRCH compression and the Support Ball Machine."""

from dclassify.balls.birch import Birch
from dclassify.balls.machine import SupportBallMachine

__all__ = ["Birch", "SupportBallMachine"]
