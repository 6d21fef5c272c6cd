"""Provides zpolicy's tasks as Gymnasium environments, over actions or over z.

Importing this registers each built-in task, as in `gymnasium.make("zpolicy/baxter-lift-v0")`.
"""

import gymnasium

from .. import _native
from ._over_z import SkillEnv, SkillVectorEnv
from ._tasks import TaskEnv, TaskVectorEnv
from ._wrapper import SkillWrapper

__all__ = ["SkillEnv", "SkillVectorEnv", "SkillWrapper", "TaskEnv", "TaskVectorEnv"]

for _name in _native.task_names():
    gymnasium.register(
        f"zpolicy/{_name}-v0",
        entry_point="zpolicy.gym:TaskEnv",
        vector_entry_point="zpolicy.gym:TaskVectorEnv",
        kwargs={"task": _name},
    )
