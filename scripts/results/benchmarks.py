"""Runs each method of the benchmarks, and writes their tables and figures in docs/results.md.

Usage: PYTHONPATH=scripts python scripts/results/benchmarks.py PROGRAM FOLDER KITCHEN_DATA PUSHT_DATA
The runs stay in FOLDER, and those that are there already are not repeated.
"""

import csv
import re
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

from common.learners import tuned
from trials import ON_TEST, UNTUNED, Trial, Trials, percents, thousands

DOCS = Path(__file__).parents[2] / "docs"
BENCHMARKS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
# Each trial is scored on `test` under exact physics anyway.
BRIEFER = "train.score_on_exact=false"

LEARNERS = {name: tuned(name) for name in ("bc", "sac")}
LEARNERS |= {f"flat_{name}": tuned(name, flat=True) for name in LEARNERS}


def listed(scores: Iterable[float | None], benchmark: Any) -> str:
    metric = benchmark["metric"]
    digits = benchmark.get("digits")
    known = [score for score in scores if score is not None]
    if not known:
        return ""
    return percents(known) if metric == "success" else ", ".join(f"{score:.{digits}f}" for score in known)


def after(tested: list[Any], benchmark: Any) -> list[str]:
    """Formats each seed's test score, their median, and the successes where those are not the score."""
    scores = [one[benchmark["metric"]] for one in tested]
    successes = [] if benchmark["metric"] == "success" else [percents(one["success"] for one in tested)]
    return [listed(scores, benchmark), f"**{listed([median(scores)], benchmark)}**", *successes]


def method_row(name: str, seeds: list[Trial], benchmark: Any) -> list[str]:
    earlier = [
        listed((t.trained[f"{benchmark['metric']}_{when}"] for t in seeds), benchmark)
        for when in ("prior", "before")
    ]
    steps = [trial.trained["env_steps"] for trial in seeds]
    seconds = median(trial.trained["seconds"] for trial in seeds)
    tested = after([trial.tested for trial in seeds], benchmark)
    return [name, *earlier, *tested, thousands(steps) if any(steps) else "0", f"{seconds:.0f} s"]


def prior_row(trials: Trials, seeds: list[Trial], benchmark: Any) -> list[str]:
    """Tests the first checkpoints of runs whose policy starts as the prior."""
    tested = []
    seconds = []
    for run in (trial.run for trial in seeds):
        name = f"{run.relative_to(trials.folder)}-prior"
        tested.append(trials.once(name, "eval", run, "--checkpoint", "0", *ON_TEST))
        with (run / "metrics.csv").open() as file:
            seconds.append(float(next(csv.DictReader(file))["seconds"]))
    return ["the prior alone", "", "", *after(tested, benchmark), "0", f"{median(seconds):.0f} s"]


def measure(trials: Trials, name: str, data: str) -> str:
    """Draws a benchmark's figures, and returns its table."""
    benchmark = BENCHMARKS[name]
    task = benchmark["task"].replace("DATA", data)
    metric = benchmark["metric"]
    # A figure's legend takes its names from the folders.
    settings = {
        f"{name}/{method}/seed": f"{task} {words.format(**LEARNERS)} {BRIEFER}"
        for method, words in benchmark["methods"].items()
    }
    seeds = [UNTUNED[:1] if method in benchmark["one_seed"] else UNTUNED for method in benchmark["methods"]]
    found = dict(
        zip(benchmark["methods"], trials.each(zip(settings.items(), seeds, strict=True)), strict=True)
    )

    # Both figures get every run, so that a method has one colour.
    runs = [trial.run for seeds in found.values() for trial in seeds]
    for axis in ("steps", "seconds"):
        words = (
            f"--metric val_{metric} --x {axis} --group-by folder --statistic median --size 5x3.2 --dpi 150"
        )
        figure = DOCS / f"images/benchmark-{name}-{axis}.png"
        trials.zpolicy("plot", *runs, *words.split(), "--out", figure, "--force")

    successes = [] if metric == "success" else ["success"]
    titles = [
        "method",
        "the prior, on `val`",
        "before, on `val`",
        "after",
        "median",
        *successes,
        "steps",
        "time",
    ]
    rows = [titles, ["---"] * len(titles)]
    if "prior_of" in benchmark:
        rows.append(prior_row(trials, found[benchmark["prior_of"]], benchmark))
    rows += [method_row(method, seeds, benchmark) for method, seeds in found.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main(program: str, folder: str, kitchen_data: str, pusht_data: str) -> None:
    trials = Trials(Path(program), Path(folder))
    page = DOCS / "results.md"
    for name, data in {"kitchen": kitchen_data, "pusht": pusht_data, "lift": ""}.items():
        mark = f"<!-- {name} -->\n"
        table = measure(trials, name, data)
        text, count = re.subn(
            f"{mark}.*?{mark}", f"{mark}\n{table}\n{mark}", page.read_text(), flags=re.DOTALL
        )
        if count != 1:
            sys.exit(f"{page} needs the line {mark.strip()} before and after its table")
        page.write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
