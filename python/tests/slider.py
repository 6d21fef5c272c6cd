"""A robot of two joints that take position targets. Only its camera shows where it should go."""

import json
import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

SIDE = 48
STEPS = 30


class Slider(gymnasium.Env):
    control_hz = 10
    max_episode_steps = STEPS
    action_space = spaces.Box(-50, 50, (2,), np.float32)

    def __init__(self, camera=True, told=False):
        state = {"state": spaces.Box(-np.inf, np.inf, (2 if camera or told else 4,), np.float32)}
        picture = {"front": spaces.Box(0, 255, (SIDE, 2 * SIDE, 3), np.uint8)} if camera else {}
        sentence = {"order": spaces.Text(20, charset="goleftrih ")} if told else {}
        self.observation_space = spaces.Dict(state | picture | sentence)

    def observe(self):
        picture = np.full((SIDE, 2 * SIDE, 3), 90, np.uint8)
        for point, channel in (self.goal, 0), (self.joints, 2):
            row, column = (np.clip(point, -20, 20) + SIDE // 2).astype(int)
            picture[row - 3 : row + 3, 2 * column - 5 : 2 * column + 5, channel] = 255
        state = np.concatenate([self.joints, self.goal])[: self.observation_space["state"].shape[0]]
        parts = {"state": state.astype(np.float32), "front": picture, "order": self.order}
        return {name: parts[name] for name in self.observation_space}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.joints = self.np_random.uniform(-3, 3, 2)
        self.goal = self.np_random.uniform(-15, 15, 2)
        self.order = "go left" if self.goal[0] < 0 else "go right"
        if "order" in self.observation_space.spaces:
            self.goal = np.array([np.sign(self.goal[0]) * 12, 0])
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.joints = self.joints + 0.7 * (action - self.joints)
        self.steps += 1
        success = bool(np.abs(self.joints - self.goal).max() < 3)
        return self.observe(), float(success), False, self.steps == STEPS, {"is_success": success}

    def scripted_action(self, _):
        return self.joints + np.clip(
            0.4 * (self.goal - self.joints) + self.np_random.normal(0, 0.7, 2), -1.5, 1.5
        )


class RealSlider(Slider):
    """It notes all that is done to it. A person pushes its first joint to 9 for a while, if `pushed`."""

    metadata = {"real": True}
    control_hz = 50

    def __init__(self, judged=True, pushed=False, flaky=False):
        super().__init__(camera=False)
        self.judged = judged
        self.pushed = pushed
        self.flaky = flaky
        self.note("open")

    def note(self, kind, *values):
        with open(os.environ["SLIDER_LOG"], "a") as log:
            print(json.dumps([kind, time.monotonic(), *values]), file=log)

    def reset(self, seed=None, options=None):
        self.note("reset")
        return super().reset(seed=seed)

    def step(self, action):
        self.note("step", action.tolist())
        taken = np.array([9.0, 0.0]) if self.pushed and self.steps < 5 else None
        *outcome, info = super().step(action if taken is None else taken)
        if self.flaky and 2 <= self.steps < 12:
            outcome[0]["state"][1] = np.nan
        return *outcome, (info if self.judged else {}) | {"intervene_action": taken}

    def close(self):
        self.note("close")
