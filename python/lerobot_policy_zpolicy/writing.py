"""Writes a recording through LeRobot's own writer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lerobot.datasets import LeRobotDataset

from .keys import STATE
from .recording import Episode, Recording

# LeRobot's video encoder crashes on some pictures that are smaller than this, or odd. They are kept as PNG.
MIN_VIDEO_SIDE = 64


class Labels(NamedTuple):
    """What a data set says about its numbers."""

    fps: int
    state_names: list[str]
    action_names: list[str]
    robot_type: str | None
    # It is for the episodes that have none of their own.
    sentence: str


def _vector(names: list[str]) -> dict[str, Any]:
    return {"dtype": "float32", "shape": (len(names),), "names": names}


def _scalar(dtype: str) -> dict[str, Any]:
    return {"dtype": dtype, "shape": (1,), "names": None}


def _picture(key: str, shape: tuple[int, ...]) -> dict[str, Any]:
    height, width, channels = shape
    if channels not in (1, 3):
        raise ValueError(
            f"{key} has {channels} channels, and LeRobot takes 3. Record without it in task.cameras"
        )
    is_video = all(side >= MIN_VIDEO_SIDE and side % 2 == 0 for side in (height, width))
    dtype = "video" if is_video else "image"
    return {"dtype": dtype, "shape": (height, width, 3), "names": ["height", "width", "channels"]}


def _features(recording: Recording, labels: Labels) -> dict[str, Any]:
    features = {"action": _vector(labels.action_names)}
    if labels.state_names:
        features[STATE] = _vector(labels.state_names)
    features |= {key: _picture(key, shape) for key, shape in recording.picture_shapes.items()}
    features |= {"next.reward": _scalar("float32"), "next.done": _scalar("bool")}
    if recording.is_judged:
        features["next.success"] = _scalar("bool")
    return features


def _frames(episode: Episode) -> Iterator[dict[str, Any]]:
    steps = len(episode.rewards)
    columns: dict[str, Any] = {
        "action": episode.actions,
        STATE: episode.states,
        "next.reward": episode.rewards[:, None],
        "next.done": episode.dones[:, None],
        # A recording judges only the whole episode.
        "next.success": (np.arange(steps)[:, None] == steps - 1) & episode.success,
    }
    for key, pictures in episode.pictures.items():
        columns[key] = pictures.repeat(3, axis=-1) if pictures.shape[-1] == 1 else pictures
    for step in range(steps):
        yield {key: column[step] for key, column in columns.items()}


def write(recording: Recording, labels: Labels, folder: Path) -> None:
    """`folder` must not exist yet."""
    features = _features(recording, labels)
    data_set = LeRobotDataset.create(
        "local/recording",
        labels.fps,
        features,
        root=folder,
        robot_type=labels.robot_type,
        # Otherwise each frame is first written as a PNG.
        streaming_encoding=True,
        encoder_drop_on_full=False,
    )
    try:
        for episode in recording.episodes():
            task = {"task": episode.sentence or labels.sentence}
            for frame in _frames(episode):
                data_set.add_frame({key: frame[key] for key in features} | task)
            data_set.save_episode()
    finally:
        data_set.finalize()
    if recording.credit:
        (folder / "README.md").write_text(f"Credit: {recording.credit}\n", encoding="utf-8")
