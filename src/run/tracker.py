"""Passes a run's settings, metrics and films to Weights & Biases. tracker.rs runs it in a worker."""

import csv
import itertools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from zpolicy_worker import UnusableError


@contextmanager
def briefly() -> Iterator[None]:
    """The client's own words say more to the user than its traceback does."""
    try:
        yield
    except Exception as error:
        raise UnusableError(f"{type(error).__name__}: {error}") from None


class Tracker:
    def __init__(self, recipe: dict[str, Any]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        run = Path(recipe["run"])
        with briefly():
            # A resumed run goes on under its earlier id.
            kept = run / "wandb/id"
            if not kept.exists():
                kept.parent.mkdir(exist_ok=True)
                kept.write_text(secrets.token_hex(8))
            self.run = wandb.init(
                project=os.environ.get("WANDB_PROJECT", "zpolicy"),
                name=os.environ.get("WANDB_NAME", recipe["name"]),
                id=kept.read_text(),
                resume="allow",
                dir=run,
                # The worker's own command line and folder say nothing of the run.
                settings=wandb.Settings(
                    console="off", disable_git=True, save_code=False, x_disable_meta=True
                ),
            )
            self.run.define_metric("*", step_metric=recipe["axis"])
            # The client may have lost whatever came after it last ended in good order.
            self.record = run / "wandb/rows"
            self.rows = min(int(self.record.read_text()) if self.record.exists() else 0, recipe["rows"])
            with (run / "metrics.csv").open() as file:
                for row in itertools.islice(csv.DictReader(file), self.rows, recipe["rows"]):
                    self.row({name: float(cell) for name, cell in row.items() if cell})

    def settings(self, settings: dict[str, Any]) -> bytes:
        with briefly():
            self.run.config.update(settings, allow_val_change=True)
        return b""

    def row(self, row: dict[str, float]) -> bytes:
        with briefly():
            self.run.log(row)
        self.rows += 1
        return b""

    def film(self, path: str) -> bytes:
        with briefly():
            self.run.log({"film": wandb.Video(path, format="gif")})
        return b""

    def finish(self, summary: dict[str, Any]) -> bytes:
        with briefly():
            self.run.summary.update({"final": summary})
        self.close()
        return b""

    def close(self) -> None:
        with briefly():
            self.run.finish()
            self.record.write_text(str(self.rows))
