"""An exploration bonus by counts of hashed observations (Tang et al. 2017).

Usage: python -m zpolicy train baxter-reach learner.reward=examples/python/bonus.py:Counts
"""

import numpy as np
import zpolicy
from numpy.typing import NDArray


class Counts:
    def __init__(self, setup: zpolicy.Setup, weight: float = 0.1, bits: int = 16) -> None:
        # Each bit of a hash tells on which side of a random plane the observation lies.
        self.planes = np.random.default_rng(setup.seed).normal(size=(len(setup.observations), bits))
        self.counts = np.zeros(2**bits, np.int32)
        self.weight = weight

    def __call__(self, skills: zpolicy.Transitions) -> NDArray[np.float64]:
        sides = skills.next.normalised @ self.planes > 0
        cells = sides @ (1 << np.arange(sides.shape[1]))
        bonus = self.weight / np.sqrt(1 + self.counts[cells])
        # Where a demonstration has been is still new to the policy.
        np.add.at(self.counts, cells[~skills.is_demonstration], 1)
        return skills.reward + bonus
