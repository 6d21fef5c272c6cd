"""Runs `zpolicy play`, and works its page in a headless Chromium by key presses alone."""

import math
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
READ_OBSERVATION = """() => Object.fromEntries([...document.querySelectorAll('#observation tr')].map(
    (row) => [row.cells[0].textContent, row.cells[1].textContent.split(' ').map(Number)]))"""
MAX_PRESSES = 60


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


@contextmanager
def browser() -> Iterator[Page]:
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        raise RuntimeError("no chromium is on the PATH. Install it, as with `apt-get install chromium`")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium.new_context(viewport={"width": 1200, "height": 760}).new_page()
        chromium.close()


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
        """Holds keys down while the target is far, and then taps them with Shift. The hand's yaw comes fourth."""
        for _ in range(MAX_PRESSES):
            errors = [wanted - now for wanted, now in zip(target, self.pose(), strict=True)]
            errors[3] = math.remainder(errors[3], math.pi / 2)
            taps = {(more if errors[axis] > 0 else less): abs(errors[axis]) / size for more, less, axis, size in self.taps}
            far = {key: round(count) for key, count in taps.items() if count > 0.8}
            near = {key: round(4 * count) for key, count in taps.items() if count > 0.18}
            if not near:
                return
            self.hold(far or near, is_slow=not far)
        raise RuntimeError(f"the hand did not reach {target}")

    def hold(self, counts: dict[str, int], is_slow: bool) -> None:
        """Holds keys together for as many steps as the shortest needs."""
        keys = ["Shift"] * is_slow + [f"Key{key.upper()}" for key in counts]
        for key in keys:
            self.page.keyboard.down(key)
        self.page.wait_for_timeout(max(0, 100 * min(counts.values()) - 150))
        for key in reversed(keys):
            self.page.keyboard.up(key)
        settle(self.page)

    def pick_and_place(self) -> bool:
        """Plays one episode, keeps it if it succeeds, and tells whether it did."""
        seen = observation(self.page)
        *cube, height = seen["cube_pos"]
        above, turn = self.pose()[2], yaw(seen["cube_quat"])
        self.go([*cube, above, turn])
        self.go([*cube, height, turn])
        self.tap("Space")
        self.go([*cube, above, turn])
        seen = observation(self.page)
        goal = [seen["goal_pos"][i] + seen["hand_pos"][i] - seen["cube_pos"][i] for i in range(3)]
        self.go([*goal[:2], above, turn])
        self.go([*goal[:2], height + 0.002, turn])
        self.tap("Space")
        self.go([*goal[:2], above, turn])
        has_succeeded = self.page.inner_text("#success") == "yes"
        self.tap("Enter" if has_succeeded else "Backspace")
        return has_succeeded
