"""Adds `data/img` to a copy of Push-T's demonstrations that has only states, as gym-pusht draws them.

Usage: python scripts/demos/draw_pusht.py STATES.zarr OUT.zarr    (needs gym-pusht and zarr)
The published pusht_cchi_v7_replay.zarr has its own pictures, of the same size, type and chunks.
"""

import shutil
import sys
from typing import Any

import gymnasium
import numpy as np
import zarr

SIDE = 96
CHUNK = 161

if __name__ == "__main__":
    shutil.copytree(sys.argv[1], sys.argv[2], copy_function=shutil.copyfile)
    data: Any = zarr.open_group(sys.argv[2], mode="r+")["data"]
    env: Any = gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels").unwrapped
    env.reset(seed=0)

    def drawn(state: Any) -> Any:
        # Its own reset_to_state turns the block after placing it, which moves it.
        env.block.angle = float(state[4])
        env.agent.position = state[:2].tolist()
        env.block.position = state[2:4].tolist()
        for body in (env.agent, env.block):
            env.space.reindex_shapes_for_body(body)
        return env.get_obs()

    states = data["state"][:]
    pictures = data.zeros(
        name="img", shape=(len(states), SIDE, SIDE, 3), chunks=(CHUNK, SIDE, SIDE, 3), dtype="f4"
    )
    for first in range(0, len(states), CHUNK):
        pictures[first : first + CHUNK] = np.array([drawn(state) for state in states[first : first + CHUNK]])
