"""Records pick-and-place demonstrations through `zpolicy play`, with a script at the keys.

    PYTHONPATH=scripts python scripts/demos/press_keys.py PROGRAM TASK.toml OUT.hdf5 COUNT [KEY=VALUE ...]

The task must observe the positions of `hand`, `cube` and `goal`, and the orientations of the first two.
"""

import sys

from common.playing import Demonstrator, browser, open_page, program


def record(zpolicy: str, task: str, out: str, count: int, settings: list[str]) -> None:
    with program(zpolicy, task, *settings, "--record", out) as (process, address), browser() as page:
        open_page(page, address)
        demonstrator, kept, tries = Demonstrator(page), 0, 0
        while kept < count:
            if tries == 3 * count:
                raise RuntimeError(f"only {kept} of {tries} tries succeeded")
            kept, tries = kept + demonstrator.pick_and_place(), tries + 1
        page.click("#finish")
        print(f"{tries} tries: {process.communicate()[0].strip()}")


if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), sys.argv[5:])
