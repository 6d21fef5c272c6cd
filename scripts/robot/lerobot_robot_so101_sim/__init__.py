"""A simulated SO-101 follower that stands in for a real one. Importing it registers the type `so101_sim`."""

from .config import SO101SimConfig
from .robot import SO101Sim

__all__ = ["SO101Sim", "SO101SimConfig"]
