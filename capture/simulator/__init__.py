"""A cycle-accurate simulator of the chips, with a model of their power draw."""

from ._native import FEATURES
from .bench import SimulatorBench
from .model import LeakageModel, Levels
from .recording import NO_ADDRESS, PathBlock

__all__ = ["FEATURES", "NO_ADDRESS", "LeakageModel", "Levels", "PathBlock", "SimulatorBench"]
