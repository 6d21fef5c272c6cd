"""Measures the Panda's lift, the SO-101's pick and place, and the speed of `zpolicy play`.

    PYTHONPATH=scripts python scripts/results/own_robots.py PROGRAM FOLDER panda|so101|play [EXAMPLES]

EXAMPLES is the folder whose `panda` and `so101` have their models, as docs/guides/own-robot.md sets them up.
Runs are made one at a time on every core, and timed from start to exit.
"""

import sys
import time
from pathlib import Path
from random import Random
from statistics import median, quantiles

from common.playing import browser, open_page, program, record, settle
from trials import ON_TEST, UNTUNED, Trials, percents

# This notes when each key goes down, and when a frame is drawn that differs from the one before.
WATCH = """
window.times = {keys: [], changes: []};
addEventListener('keydown', (event) => times.keys.push(event.timeStamp), true);
const decode = createImageBitmap, draw = CanvasRenderingContext2D.prototype.drawImage;
let size = 0, isNew = false;
window.createImageBitmap = (blob) => {
    [isNew, size] = [blob.size !== size, blob.size];
    return decode(blob);
};
CanvasRenderingContext2D.prototype.drawImage = function (...all) {
    draw.apply(this, all);
    if (isNew) times.changes.push(performance.now());
};
"""
KEYS = 60
SWEEPS = 6


def learn(trials: Trials, name: str, settings: dict[int, list[str]]) -> None:
    rows = []
    for seed, words in settings.items():
        run = trials.folder / f"{name}-{seed}"
        started = time.monotonic()
        trained = trials.zpolicy("train", *words, f"seed={seed}", "--out", run)
        seconds = time.monotonic() - started
        rows.append((trained, trials.zpolicy("eval", run, *ON_TEST[:3]), seconds))
    cells = [percents(row[0][key] for row in rows) for key in ["success_prior", "success_before"]]
    cells += [percents(row[1]["success"] for row in rows), f"{rows[0][0]['env_steps'] // 1000}k"]
    print("|", " | ".join([name, *cells, ", ".join(f"{row[2]:.0f}" for row in rows) + " s"]), "|")


def time_play(zpolicy: str, task: Path) -> None:
    with program(zpolicy, task) as (_, address), browser() as page:
        page.add_init_script(WATCH)
        open_page(page, address)
        random = Random(0)
        rates = []
        for index in range(KEYS):
            page.wait_for_timeout(random.uniform(0, 100))
            page.keyboard.press("ad"[index % 2])
            settle(page)
        times = page.evaluate("times")
        delays = [next(at for at in times["changes"] if at > key) - key for key in times["keys"]]
        for index in range(SWEEPS):
            page.keyboard.down("ad"[index % 2])
            page.wait_for_timeout(300)
            start = page.evaluate("performance.now()")
            page.wait_for_timeout(1200)
            end, changes = page.evaluate("[performance.now(), times.changes]")
            rates.append(1000 * sum(at > start for at in changes) / (end - start))
            page.keyboard.up("ad"[index % 2])
            settle(page)
        # While the hand moves, a key may have to wait for a frame that is being drawn.
        busy = []
        page.keyboard.down("Period")
        for index in range(KEYS):
            page.wait_for_timeout(random.uniform(100, 200))
            page.keyboard.press("ad"[index % 2])
            page.wait_for_selector("body:not(.waiting)")
            busy.append(float(page.inner_text("#speed").split(" and ")[1].split()[0]))
    print(f"frames a second: median {median(rates):.0f}, lowest {min(rates):.0f}")
    for name, lags in [("from rest", delays), ("while running", busy)]:
        figures = f"median {median(lags):.0f}, 95% {quantiles(lags, n=20)[-1]:.0f}, most {max(lags):.0f}"
        print(f"ms from key to frame, {name}: {figures}")


def main() -> None:
    zpolicy, folder, table = sys.argv[1:4]
    examples = Path(sys.argv[4]) if len(sys.argv) > 4 else Path(__file__).parents[2] / "examples"
    trials = Trials(Path(zpolicy), Path(folder))
    place = examples / "so101/place.toml"
    if table == "panda":
        learn(trials, "panda", {seed: [str(examples / "panda/lift.toml")] for seed in UNTUNED})
    elif table == "so101":
        demos = {seed: trials.folder / f"keys-{seed}.hdf5" for seed in UNTUNED}
        for seed, path in demos.items():
            if not path.exists():
                record(zpolicy, str(place), str(path), 5, [f"seed={seed}"])
        learn(
            trials,
            "so101",
            {
                seed: [str(place), f"skills.demos={path}", "skills.multiply=1000"]
                for seed, path in demos.items()
            },
        )
    else:
        time_play(zpolicy, place)


if __name__ == "__main__":
    main()
