"""Random episodes of 1,000 steps, and the environment `gym:wide:Wide` that they fit."""

from pathlib import Path

import h5py
import numpy as np

OBSERVATIONS = 37
ACTIONS = 5
HORIZON = 1000
ENVIRONMENT = f"""
import gymnasium, numpy
class Wide(gymnasium.Env):
    _max_episode_steps = 10
    observation_space = gymnasium.spaces.Box(-9, 9, ({OBSERVATIONS},))
    action_space = gymnasium.spaces.Box(-1, 1, ({ACTIONS},))
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(size={OBSERVATIONS}), {{}}
    def step(self, action):
        return self.np_random.normal(size={OBSERVATIONS}), self.np_random.normal(), False, False, {{}}
"""


def write(folder: Path, rows: int) -> None:
    draws = np.random.default_rng(0)
    arrays = {
        "observations": draws.standard_normal((rows, OBSERVATIONS), np.float32),
        "actions": draws.random((rows, ACTIONS), np.float32) * 2 - 1,
        "rewards": draws.standard_normal(rows, np.float32),
        "timeouts": np.arange(rows) % HORIZON == HORIZON - 1,
    }
    np.savez(folder / "data.npz", allow_pickle=False, **arrays)
    with h5py.File(folder / "data.hdf5", "w") as file:
        file.update(arrays)
    (folder / "wide.py").write_text(ENVIRONMENT)
