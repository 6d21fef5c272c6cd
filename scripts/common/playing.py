"""Runs `zpolicy play`, and works its page in a headless browser by key presses alone."""

import math
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import BrowserContext, Page, Playwright, sync_playwright

PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
READ_OBSERVATION = """() => Object.fromEntries([...document.querySelectorAll('#observation tr')].map(
    (row) => [row.cells[0].textContent, row.cells[1].textContent.split(' ').map(Number)]))"""
CORRECTIONS = 3


@contextmanager
def program(zpolicy: str, *words: str | Path) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Yields the running program, and the address that it printed."""
    command = [zpolicy, "play", *map(str, words), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            for line in process.stderr or []:
                said += line
                if address := re.search(r"http://\S+", line):
                    yield process, address[0]
                    return
            raise RuntimeError(f"zpolicy play printed no address:\n{said}")
        finally:
            process.kill()


def launch(playwright: Playwright, name: str) -> BrowserContext:
    """Starts the installed `chromium` or `firefox`. A stock Firefox is driven over WebDriver BiDi."""
    path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if not path:
        raise RuntimeError(
            f"no {name} is on the PATH. Install it, as with `apt-get install {PROGRAMS[name][0]}`"
        )
    if name == "firefox":
        started = playwright.firefox.launch(executable_path=path, channel="moz-firefox")
    else:
        started = playwright.chromium.launch(executable_path=path, args=FLAGS)
    return started.new_context(viewport={"width": 1200, "height": 760})


@contextmanager
def browser() -> Iterator[Page]:
    with sync_playwright() as playwright:
        yield launch(playwright, "chromium").new_page()


def open_page(page: Page, address: str) -> None:
    page.goto(address)
    page.wait_for_selector("#legend tr")


def settle(page: Page) -> None:
    """Waits until the latest key has had its effect, and the scene has come to rest."""
    page.wait_for_selector("body:not(.waiting):not(.moving)")


def observation(page: Page) -> dict[str, list[float]]:
    seen: dict[str, list[float]] = page.evaluate(READ_OBSERVATION)
    return seen


def yaw(quaternion: list[float]) -> float:
    x, y, z, w = quaternion
    return math.atan2(2 * (x * y + w * z), 1 - 2 * (y * y + z * z))


class Demonstrator:
    """Puts `cube` on `goal` as a careful person would. It reads only what the page shows."""

    def __init__(self, page: Page) -> None:
        self.page = page
        # One tap of each key shows which way it moves the hand, and how far.
        self.taps: list[tuple[str, str, int, float]] = []
        for more, less in [("w", "s"), ("a", "d"), ("r", "f"), ("q", "e")]:
            before = self.pose()
            self.tap(more)
            change = [now - then for now, then in zip(self.pose(), before, strict=True)]
            axis = 3 if more == "q" else max(range(3), key=lambda index: abs(change[index]))
            keys = (more, less) if change[axis] > 0 else (less, more)
            self.taps.append((*keys, axis, abs(change[axis])))
        self.tap("Backspace")

    def tap(self, key: str) -> None:
        self.page.keyboard.press(key)
        settle(self.page)

    def pose(self) -> list[float]:
        seen = observation(self.page)
        return [*seen["hand_pos"], yaw(seen["hand_quat"])]

    def go(self, target: list[float]) -> None:
        """Brings the hand near a position and a yaw, or as near as it will go."""
        for _ in range(CORRECTIONS):
            errors = [wanted - now for wanted, now in zip(target, self.pose(), strict=True)]
            errors[3] = math.remainder(errors[3], math.pi / 2)
            quarters = [
                (more if errors[axis] > 0 else less, round(4 * abs(errors[axis]) / size))
                for more, less, axis, size in self.taps
            ]
            if not any(count for _, count in quarters):
                return
            for key, count in quarters:
                self.hold([key], count // 4)
                self.hold(["Shift", key], count % 4)
            settle(self.page)

    def hold(self, keys: list[str], steps: int) -> None:
        """Holds keys down for about this many control steps."""
        if steps:
            for key in keys:
                self.page.keyboard.down(key)
            self.page.wait_for_timeout(100 * steps - 60)
            for key in reversed(keys):
                self.page.keyboard.up(key)

    def pick_and_place(self) -> bool:
        """Plays one episode, keeps it if it succeeds, and tells whether it did."""
        seen = observation(self.page)
        *cube, height = seen["cube_pos"]
        above = self.pose()[2]
        turn = yaw(seen["cube_quat"])
        self.go([*cube, above, turn])
        self.go([*cube, height, turn])
        self.tap("Space")
        self.go([*cube, above, turn])
        seen = observation(self.page)
        goal = [seen["goal_pos"][i] + seen["hand_pos"][i] - seen["cube_pos"][i] for i in range(3)]
        self.go([*goal[:2], above, turn])
        self.go([*goal[:2], goal[2] + 0.002, turn])
        self.tap("Space")
        self.go([*goal[:2], above, turn])
        has_succeeded = self.page.inner_text("#success") == "yes"
        self.tap("Enter" if has_succeeded else "Backspace")
        return has_succeeded


def record(zpolicy: str, task: str, out: str, count: int, settings: list[str]) -> None:
    """Keeps `count` successes in `out`."""
    with program(zpolicy, task, *settings, "--record", out) as (process, address), browser() as page:
        open_page(page, address)
        demonstrator = Demonstrator(page)
        kept = 0
        tries = 0
        while kept < count:
            if tries == 3 * count:
                raise RuntimeError(f"only {kept} of {tries} tries succeeded")
            kept = kept + demonstrator.pick_and_place()
            tries = tries + 1
        page.click("#finish")
        print(f"{tries} tries: {process.communicate()[0].strip()}")
