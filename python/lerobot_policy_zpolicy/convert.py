"""Writes a zpolicy recording as a LeRobot data set."""

import argparse
import json
import math
import signal
import sys
import tempfile
from pathlib import Path

from lerobot.datasets.io_utils import load_tasks

from .keys import STATE
from .recording import Recording
from .writing import Labels, write


def _whole_rate(recording: Recording) -> int:
    fps = round(recording.rate_hz)
    if not math.isclose(fps, recording.rate_hz, rel_tol=1e-4):
        raise ValueError(
            f"the recording is at {recording.rate_hz:g} Hz, and LeRobot's rates are whole. "
            f"Give --fps {max(fps, 1)} to label the same steps so"
        )
    return fps


def _named_like(other: Path, labels: Labels) -> Labels:
    file = other / "meta" / "info.json"
    if not file.is_file():
        raise ValueError(f"--like {other} has no meta/info.json. Give the folder of a LeRobot data set")
    info = json.loads(file.read_bytes())

    def names(key: str, own: list[str]) -> list[str]:
        found = info["features"].get(key, {}).get("names") or []
        # Older data sets list them under "motors", or in a list of lists.
        groups = found.values() if isinstance(found, dict) else found
        flat = [name for group in groups for name in (group if isinstance(group, list) else [group])]
        if len(flat) != len(own):
            raise ValueError(
                f"--like {other} names {len(flat)} numbers of {key}, and the recording has {len(own)}. "
                "Give a data set of the same robot"
            )
        return flat

    return labels._replace(
        state_names=names(STATE, labels.state_names),
        action_names=names("action", labels.action_names),
        robot_type=info.get("robot_type"),
    )


def _only_sentence(other: Path) -> str | None:
    """LeRobot 3 keeps its sentences in this file. Earlier data sets are converted before it opens them."""
    sentences = load_tasks(other).index if (other / "meta" / "tasks.parquet").is_file() else []
    return str(sentences[0]) if len(sentences) == 1 else None


def convert(
    source: Path, out: Path, *, like: Path | None = None, task: str | None = None, fps: int | None = None
) -> int:
    """Returns the number of episodes. `out` appears only once it is whole."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"{out} exists already. Give a new or empty folder")
    recording = Recording(source)
    labels = Labels(
        fps=fps or _whole_rate(recording),
        state_names=recording.state_names,
        action_names=recording.action_names,
        robot_type=None,
        sentence=task or recording.task,
    )
    if like:
        labels = _named_like(like, labels)._replace(sentence=task or _only_sentence(like) or recording.task)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        draft = Path(scratch) / "draft"
        write(recording, labels, draft)
        # This fails if something has filled the folder meanwhile.
        draft.rename(out)
    return len(recording.demos)


def main() -> None:
    parser = argparse.ArgumentParser(prog="zpolicy-to-lerobot", description=__doc__)
    parser.add_argument(
        "recording", type=Path, help="the .hdf5 of demos record, eval --record or play --record"
    )
    parser.add_argument("out", type=Path, help="a new or empty folder")
    parser.add_argument(
        "--like", type=Path, metavar="DATA", help="take this data set's joint names, robot and only sentence"
    )
    parser.add_argument("--task", help="the sentence of episodes that have none [default: the task's name]")
    parser.add_argument("--fps", type=int, help="label the steps with this rate [default: the recording's]")
    options = parser.parse_args()
    if options.fps is not None and options.fps < 1:
        parser.error("--fps must be at least 1")
    # The draft is then removed, as it is after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        count = convert(options.recording, options.out, like=options.like, task=options.task, fps=options.fps)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted, so nothing was written")
    print(f"wrote {options.out}: {count} episodes")


if __name__ == "__main__":
    main()
