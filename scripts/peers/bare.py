"""Times two models' bare stepping alike, each on its own run of the same scripted lifts."""

import time
from pathlib import Path

import h5py
import mujoco
import numpy as np
from common.robosuite_model import ARMS
from mujoco import rollout

from .lift import FULL_STATE, PERIOD

INPUTS = mujoco.mjtState.mjSTATE_CTRL | mujoco.mjtState.mjSTATE_QFRC_APPLIED


class BareStepping:
    def __init__(self, model: mujoco.MjModel, recording: Path) -> None:
        """Tracks the recorded joint angles once, and keeps the controls that this took."""
        self.model = model
        self.substeps = round(PERIOD / model.opt.timestep)
        data = mujoco.MjData(model)
        low, high = model.actuator_ctrlrange[14:].T
        starts = []
        controls = []
        with h5py.File(recording) as file:
            for demo in file["data"].values():
                states = demo["states"][:]
                grips = demo["actions"][:][:, [14, 14, 15, 15]] * [1, -1, 1, -1]
                angles = states[:, 1 + ARMS]
                mujoco.mj_resetData(model, data)
                mujoco.mj_setState(model, data, states[0], FULL_STATE)
                mujoco.mj_forward(model, data)
                starts.append(states[0])
                for speeds, angle, grip in zip(demo["actions"][:, :14], angles, grips, strict=True):
                    data.ctrl[:14] = (
                        speeds * model.actuator_ctrlrange[:14, 1] + 0.5 * (angle - data.qpos[ARMS]) / PERIOD
                    )
                    data.ctrl[14:] = np.where(grip > 0, high, low)
                    data.qfrc_applied[ARMS] = data.qfrc_bias[ARMS]
                    controls += [np.r_[data.ctrl, data.qfrc_applied]] * self.substeps
                    mujoco.mj_step(model, data, self.substeps)
        self.starts = np.array(starts)
        self.controls = np.reshape(controls, (len(starts), -1, model.nu + model.nv))

    def time(self, threads: int = 2) -> tuple[float, float]:
        """Returns control steps a second, and the share of episodes that end with the pot up."""
        workers = [mujoco.MjData(self.model) for _ in range(threads)]
        started = time.perf_counter()
        states, _ = rollout.rollout(
            self.model, workers, self.starts, self.controls, control_spec=INPUTS, chunk_size=1
        )
        steps = states.shape[0] * states.shape[1] / self.substeps
        return steps / (time.perf_counter() - started), float(np.mean(states[:, -1, 22] > 0.87 + 0.15))
