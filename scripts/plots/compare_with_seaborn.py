"""Draws one figure of made-up runs with zpolicy and with seaborn, to be judged by eye.

Usage: python scripts/plots/compare_with_seaborn.py target/release/zpolicy FOLDER

Writes the runs and figure-beside-seaborn.png, with ours above, into FOLDER.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image

INCHES = (7.0, 2.9)
DOTS_PER_INCH = 200
BASELINE = 150
LABELS = {"return": "Return", "success": "Success rate"}


def write_runs(folder: Path) -> pd.DataFrame:
    random = np.random.default_rng(0)
    steps = np.arange(0, 1_500_001, 15_000)
    tables = []
    for skills, halfway, ceiling in [(2, 900e3, 0.55), (4, 450e3, 0.95), (8, 700e3, 0.8)]:
        for seed in range(5):
            rise = 1 / (1 + np.exp((halfway * random.uniform(0.75, 1.25) - steps) / 120e3))
            level = ceiling * random.uniform(0.85, 1.05) * rise
            returns = 20 + 180 * level + random.normal(0, 4, len(steps))
            success = random.binomial(200, level.clip(0, 1) ** 1.5) / 200
            table = pd.DataFrame({"env_steps": steps, "return": returns, "success": success})
            run = folder / f"skills-{skills}-seed-{seed}"
            run.mkdir(parents=True, exist_ok=True)
            table.to_csv(run / "metrics.csv", index=False)
            (run / "config.toml").write_text(f"seed = {seed}\n[policy]\nmax_skills = {skills}\n")
            tables.append(table.assign(group=f"max_skills={skills}"))
    return pd.concat(tables, ignore_index=True)


def draw_with_seaborn(table: pd.DataFrame, out: Path) -> None:
    sns.set_theme(context="paper", style="whitegrid", palette="colorblind")
    figure = Figure(figsize=INCHES, layout="constrained")
    for metric, axes in zip(LABELS, figure.subplots(1, 2), strict=True):
        sns.lineplot(table, x="env_steps", y=metric, hue="group", seed=0, ax=axes)
        axes.set(xlabel="Environment steps", ylabel=LABELS[metric])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.get_legend().remove()
    first = figure.axes[0]
    first.axhline(BASELINE, color="0.25", linestyle="--", linewidth=0.9, label="scripted")
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    sns.despine(figure)
    figure.savefig(out, dpi=DOTS_PER_INCH)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    program = sys.argv[1]
    folder = Path(sys.argv[2])
    ours = folder / "zpolicy.png"
    theirs = folder / "seaborn.png"
    draw_with_seaborn(write_runs(folder / "runs"), theirs)
    content = ["--metric", ",".join(LABELS), "--baseline", f"scripted={BASELINE}"]
    form = ["--size", f"{INCHES[0]}x{INCHES[1]}", "--dpi", str(DOTS_PER_INCH)]
    subprocess.run([program, "plot", str(folder / "runs"), *content, *form, "--out", str(ours)], check=True)
    both = np.vstack([np.asarray(Image.open(path).convert("RGB")) for path in (ours, theirs)])
    Image.fromarray(both).save(folder / "figure-beside-seaborn.png", optimize=True)


if __name__ == "__main__":
    main()
