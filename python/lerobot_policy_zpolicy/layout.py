"""What a run observes and commands, in LeRobot's terms."""

from dataclasses import dataclass

import zpolicy

from .keys import picture_key, vector_key


@dataclass(frozen=True)
class Layout:
    vectors: dict[str, list[str]]
    """The names of each vector's numbers, by its key in a batch, in the order that the policy reads them."""
    pictures: dict[str, str]
    """Each camera's name in the run, by its key in a batch."""
    actions: list[str]
    has_names: bool
    """Whether the demonstrations named the joints. They are otherwise only numbered."""
    rate_hz: float


def layout_of(policy: zpolicy.Policy) -> Layout:
    if any(name.partition(".")[0] != "action" for name in policy.actions):
        raise zpolicy.Error(
            "the run is of a task that zpolicy simulates, whose actions are not in a robot's own units. "
            "Give a run of `zpolicy train DATA`, or of a gym: task"
        )
    for camera, shape in policy.cameras.items():
        if shape[-1] != 3:
            raise zpolicy.Error(
                f"the run's picture {camera} has {shape[-1]} channels, and only RGB passes through LeRobot. "
                "Train without it in task.cameras"
            )
    vectors: dict[str, list[str]] = {}
    for column in policy.observations:
        part = column.rpartition(".")[0] or column
        vectors.setdefault(vector_key(part), []).append(policy.recorded_names[column])
    actions = [policy.recorded_names[name].removeprefix("action.") for name in policy.actions]
    return Layout(
        vectors=vectors,
        pictures={picture_key(camera): camera for camera in policy.cameras},
        actions=actions,
        has_names=not all(name.rpartition(".")[2].isdigit() for name in actions),
        rate_hz=policy.rate_hz,
    )
