"""Finds the test of a goal environment, so that goals can be relabelled without asking it each time."""

from typing import Any

import numpy

DIRECTIONS = 8
NEAR = 1e-6
FAR = 1e3


def goal_test(env: Any, goal: Any) -> dict[str, Any] | None:
    """Returns None unless `compute_reward` pays one amount in a ball around the goal, and less outside."""
    goal = numpy.asarray(goal, float)
    rng = numpy.random.default_rng(0)

    def pays(direction: Any, distance: float) -> float:
        return float(env.compute_reward(goal + distance * direction, goal, {}))

    directions = [way / numpy.linalg.norm(way) for way in rng.normal(size=(DIRECTIONS, *goal.shape))]
    try:
        met = pays(directions[0], 0)
        missed = pays(directions[0], FAR)
        inside = NEAR
        outside = FAR
        for _ in range(30):
            middle = (inside * outside) ** 0.5
            inside, outside = (middle, outside) if pays(directions[0], middle) == met else (inside, middle)
        is_ball = all(
            (pays(way, 0.99 * inside), pays(way, 1.01 * inside)) == (met, missed) for way in directions
        )
        ends = hasattr(env, "compute_terminated") and bool(env.compute_terminated(goal, goal, {}))
    # It may lack these methods, or need an `info`. Only hindsight asks for the test, and says so then.
    except Exception:
        return None
    return {"within": inside, "ends": ends} if is_ball and met > missed else None
