import json
import os
import subprocess

import zpolicy
from conftest import BRIEF, words_of
from wandb.proto.wandb_internal_pb2 import Record

SHORT = ["baxter-reach", *(f"{key}={value}" for key, value in BRIEF.items())]


def train(folder, *words, **variables):
    variables = {
        "WANDB_MODE": "offline",
        "XDG_STATE_HOME": str(folder / "state"),
        "HOME": str(folder),
        **variables,
    }
    done = subprocess.run(
        words_of("train", *words), cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def records(path):
    """The client's file is a LevelDB log, after a header of seven bytes."""
    data, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        end = at + 7 + int.from_bytes(data[at + 4 : at + 6], "little")
        pieces += data[at + 7 : end]
        if data[at + 6] in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""
        at = end


def test_wandb_gets_the_settings_the_rows_and_films_and_a_resumed_run_keeps_its_id(tmp_path):
    train(
        tmp_path,
        *SHORT,
        "train.tracker=wandb",
        "train.pictures=true",
        "train.validate_every=32",
        "--out",
        "run",
    )
    (log,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    found = list(records(log))
    rows = [
        {own.key or own.nested_key[0]: json.loads(own.value_json) for own in row.history.item}
        for row in found
    ]
    returns = zpolicy.read_metrics(tmp_path / "run")["return"][1:].tolist()
    assert [row["return"] for row in rows if "return" in row] == returns
    assert sum("film" in row for row in rows) >= 2 and list(log.parent.glob("files/media/videos/*.gif"))
    assert any("baxter-reach" in own.value_json for row in found for own in row.config.update)

    # A kill leaves no count of the rows that were sent.
    (tmp_path / "run/wandb/rows").unlink()
    train(tmp_path, "--resume", "run", "train.episodes=96")
    assert (
        sum(b"prior_return" in path.read_bytes() for path in tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
        == 2
    )
    names = [path.name for path in tmp_path.glob("run/wandb/offline-run-*/*.wandb")]
    assert names == [log.name] * 2
    stranger = train(
        tmp_path, "--resume", "run", "train.episodes=128", XDG_STATE_HOME=str(tmp_path / "other")
    )
    assert "nothing is sent" in stranger and len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 2


def test_a_tracker_that_fails_stops_no_run(tmp_path):
    (tmp_path / "wandb.py").write_text("import os; Settings = dict; init = lambda **_: os._exit(9)")
    said = train(tmp_path, *SHORT, "train.tracker=wandb", "--out", "run", PYTHONPATH=str(tmp_path))
    assert "the tracker has stopped" in said and (tmp_path / "run/summary.json").is_file()
