"""Measures the frame rate of `zpolicy play`, and the time from a key to its frame.

Usage: PYTHONPATH=scripts python scripts/timing/play.py PROGRAM TASK.toml
"""

import sys
from pathlib import Path
from random import Random
from statistics import median, quantiles

from common.playing import browser, open_page, program, settle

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


if __name__ == "__main__":
    time_play(sys.argv[1], Path(sys.argv[2]))
