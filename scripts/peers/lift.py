"""Runs the lift in NumPy, on the model that `zpolicy task export` writes. Arrays are [episodes, ...]."""

import xml.etree.ElementTree as ElementTree
from pathlib import Path

import mujoco
import numpy as np
from common.robosuite_model import ARMS, BAXTER_HOME, FINGERS, POT
from mujoco import rollout
from numpy.typing import NDArray

Array = NDArray[np.float64]
SIDES = ("right", "left")
HORIZON = 60
PERIOD = 0.1
FULL_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS


def model_with_sensors(path: Path, compensate_gravity: bool) -> mujoco.MjModel:
    """`mujoco.rollout` returns only states and sensors, so all that the task reads is a sensor."""
    root = ElementTree.parse(path).getroot()
    next(root.iter("compiler")).set("discardvisual", "true")
    sensors = ElementTree.SubElement(root, "sensor")
    solid = [geom.get("name", "") for geom in root.iter("geom") if geom.get("class") != "look"]
    for side in SIDES:
        for site in ("grip", "handle", "grasp"):
            ElementTree.SubElement(sensors, "framepos", objtype="site", objname=f"{side}_{site}")
        ElementTree.SubElement(sensors, "framequat", objtype="xbody", objname=f"{side}_wrist")
        for finger in "lr":
            for geom in (name for name in solid if name.startswith(f"{side}_handle")):
                ElementTree.SubElement(sensors, "contact", body1=f"{side}_finger_{finger}", geom2=geom)
    if compensate_gravity:
        for body in next(body for body in root.iter("body") if body.get("name") == "torso").iter("body"):
            body.set("gravcomp", "1")
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))


class Lift:
    """Holds what the two ways of stepping share. A state is a time, 26 positions and 25 velocities."""

    def __init__(self, model: mujoco.MjModel, episodes: int, seed: int) -> None:
        self.model = model
        self.episodes = episodes
        self.random = np.random.default_rng(seed)
        self.data = mujoco.MjData(model)
        self.substeps = round(PERIOD / model.opt.timestep)
        self.state = np.zeros((episodes, mujoco.mj_stateSize(model, FULL_STATE)))
        self.sensors = np.zeros((episodes, model.nsensordata))
        self.success = np.zeros(episodes, dtype=bool)
        low, high = model.actuator_ctrlrange.T
        self.middle = (low + high) / 2
        self.reach = (high - low) / 2 * np.r_[[1] * 14, 1, -1, 1, -1]
        self.action_of_actuator = np.r_[0:14, 14, 14, 15, 15]

    def reset(self) -> None:
        for episode in range(self.episodes):
            mujoco.mj_resetData(self.model, self.data)
            x, y, yaw = self.random.uniform([0.70, -0.015, -0.15 * np.pi], [0.81, 0.015, 0.15 * np.pi])
            self.data.qpos[ARMS] = BAXTER_HOME
            self.data.qpos[FINGERS] = [0.020833, -0.020833] * 2
            self.data.qpos[POT] = [x, y, 0.87, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
            mujoco.mj_forward(self.model, self.data)
            self.read(episode)

    def read(self, episode: int) -> None:
        mujoco.mj_getState(self.model, self.data, self.state[episode], FULL_STATE)
        self.sensors[episode] = self.data.sensordata

    def advance(self, controls: Array) -> None:
        raise NotImplementedError

    def angles(self) -> Array:
        return self.state[:, 1 + ARMS]

    def step(self, actions: Array) -> Array:
        """Returns the guided reward."""
        self.advance(self.middle + self.reach * actions.clip(-1, 1)[:, self.action_of_actuator])
        hands = self.sensors.reshape(self.episodes, 2, -1)
        pot = self.state[:, 1:][:, POT]
        to_handle, to_grasp = (
            np.linalg.norm(hands[..., at : at + 3] - hands[..., :3], axis=2) for at in (3, 6)
        )
        touching = hands[..., 13:].reshape(self.episodes, 2, 2, -1).any(3).sum(2)
        tilt = np.arccos((1 - 2 * (pot[:, 4] ** 2 + pot[:, 5] ** 2)).clip(-1, 1))
        elevation = (pot[:, 2] - 0.87) * (tilt <= np.pi / 6)
        self.success = elevation > 0.15
        each_hand = (
            np.where(touching > 0, 1, 1 - np.tanh(to_handle)) + 1 - np.tanh(10 * to_grasp) + (touching == 2)
        )
        offsets = hands[..., :3] - hands[..., 6:9]
        off_cone = np.linalg.norm(offsets[..., :2], axis=2) - 0.5 * (offsets[..., 2] - 0.04).clip(0)
        each_hand -= 0.4 * (off_cone / 0.05).clip(0, 1)
        lifting = 10 * (elevation - 0.05).clip(0, 0.2) + 30 * elevation.clip(0, 0.05) + self.success
        return np.asarray(0.5 * each_hand.sum(1) + lifting)

    def observe(self) -> Array:
        positions = self.state[:, 1:27]
        velocities = self.state[:, 27:52]
        right, left = self.sensors.reshape(self.episodes, 2, -1).transpose(1, 0, 2)
        parts = [np.sin(self.angles()), np.cos(self.angles()), velocities[:, ARMS]]
        for hand, fingers in ((right, FINGERS[:2]), (left, FINGERS[2:])):
            parts += [positions[:, fingers], hand[:, :3], hand[:, [10, 11, 12, 9]]]
        parts += [
            positions[:, [19, 20, 21, 23, 24, 25, 22]],
            left[:, :3],
            right[:, :3],
            left[:, 3:6],
            right[:, 3:6],
        ]
        return np.concatenate([*parts, left[:, 3:6] - left[:, :3], right[:, 3:6] - right[:, :3]], axis=1)


class SingleLift(Lift):
    """Steps one episode from Python, as robosuite does."""

    def __init__(self, path: Path, seed: int) -> None:
        super().__init__(model_with_sensors(path, compensate_gravity=False), 1, seed)

    def advance(self, controls: Array) -> None:
        self.data.ctrl[:] = controls[0]
        self.data.qfrc_applied[ARMS] = self.data.qfrc_bias[ARMS]
        for _ in range(self.substeps):
            mujoco.mj_step(self.model, self.data)
        self.read(0)


class BatchedLift(Lift):
    """Calls a persistent thread pool once for each control step, with no checks and no allocation.

    The pool cannot return bias forces, so MuJoCo compensates gravity itself.
    """

    def __init__(self, path: Path, episodes: int, seed: int, threads: int = 2) -> None:
        super().__init__(model_with_sensors(path, compensate_gravity=True), episodes, seed)
        self.pool = rollout.Rollout(nthread=threads)
        self.workers = [mujoco.MjData(self.model) for _ in range(threads)]
        sizes = (self.model.nu, self.state.shape[1], self.model.nsensordata)
        self.controls, self.states, self.readings = (
            np.zeros((episodes, self.substeps, size)) for size in sizes
        )
        self.warm_start = np.zeros((episodes, self.model.nv))

    def reset(self) -> None:
        super().reset()
        self.warm_start[:] = 0

    def advance(self, controls: Array) -> None:
        self.controls[:] = controls[:, None]
        self.pool.rollout(
            [self.model] * self.episodes,
            self.workers,
            self.state,
            self.controls,
            skip_checks=True,
            nstep=self.substeps,
            initial_warmstart=self.warm_start,
            state=self.states,
            sensordata=self.readings,
            chunk_size=1,
        )
        self.state[:] = self.states[:, -1]
        self.sensors[:] = self.readings[:, -1]
        # The warm start is the last acceleration, which the solver would have kept between steps.
        self.warm_start[:] = (self.states[:, -1, 27:52] - self.states[:, -2, 27:52]) / self.model.opt.timestep
