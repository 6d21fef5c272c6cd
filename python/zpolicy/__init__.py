"""This package trains and runs hierarchical skill policies. The Gymnasium classes are in `zpolicy.gym`."""

import sys

from . import _native
from ._arrays import Observations, Setup, Transitions
from ._commands import pretrain, read_metrics, train
from ._learner import Learner
from ._native import Error
from ._policy import Policy
from ._replay import Replay
from ._run import Run
from ._skills import Segments, Skills, read_segments

__all__ = [
    "Error",
    "Learner",
    "Observations",
    "Policy",
    "Replay",
    "Run",
    "Segments",
    "Setup",
    "Skills",
    "Transitions",
    "pretrain",
    "read_metrics",
    "read_segments",
    "train",
]
__version__ = _native.VERSION

_native.use_python(sys.executable)
