"""`zpolicy play` in a real browser. `play_in_browser.sh` runs these."""

import http.server
import json
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from common.playing import Demonstrator, browser, observation, open_page, program, settle

ROOT = Path(__file__).parents[2]
ZPOLICY = str(ROOT / "target/release/zpolicy")
TASK = ROOT / "examples/gripper/place.toml"
PICTURE = "document.getElementById('scene').toDataURL()"


def zpolicy(*words):
    done = subprocess.run([ZPOLICY, *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def chromium():
    with browser() as page:
        yield page.context


@pytest.fixture
def page(chromium):
    page, errors = chromium.new_page(), []
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="module")
def recording(chromium, tmp_path_factory):
    """The page is closed and the program killed straight after the episode is kept."""
    path = tmp_path_factory.mktemp("play") / "demos.hdf5"
    with program(ZPOLICY, TASK, "--record", path) as (_, address):
        page = chromium.new_page()
        open_page(page, address)
        demonstrator = Demonstrator(page)
        assert any(demonstrator.pick_and_place() for _ in range(3))
        assert page.inner_text("#kept") == "1"
        page.close()
    return path


@pytest.fixture(scope="module")
def run(recording):
    settings = "skills.multiply=150 skills.steps=2500 train.episodes=0 train.validation_episodes=20"
    settings += " train.pictures=false"
    folder = recording.with_name("run")
    return folder, zpolicy("train", TASK, f"skills.demos={recording}", *settings.split(), "--out", folder)


def test_a_kept_episode_is_read_by_other_commands(recording):
    assert zpolicy("demos", "inspect", recording)["episodes"] == 1
    film = zpolicy("replay", recording, "--size", "64x64", "--out", recording.with_suffix(".gif"))
    assert film["success"] and film["simulated"]
    skills = recording.with_name("skills.safetensors")
    zpolicy("skills", "pretrain", recording, f"task.name={TASK}", "skills.steps=20", "--out", skills)
    assert skills.exists()


def test_it_pretrains_skills_that_do_the_task(run):
    assert run[1]["success_prior"] >= 0.3


def test_the_user_takes_over_from_a_policy_and_hands_back(page, run):
    with program(ZPOLICY, run[0]) as (_, address):
        open_page(page, address)
        page.wait_for_function("() => document.getElementById('steps').textContent > 3")
        assert "policy" in page.inner_text("#actor")
        page.keyboard.press("p")
        settle(page)
        height = observation(page)["hand_pos"][2]
        page.keyboard.press("r")
        settle(page)
        assert "you" in page.inner_text("#actor")
        assert observation(page)["hand_pos"][2] == pytest.approx(height + 0.01, abs=0.006)
        steps = int(page.inner_text("#steps"))
        page.click("text=Hand to the policy")
        page.wait_for_function(f"() => document.getElementById('steps').textContent > {steps + 3}")
        page.keyboard.press("f")
        settle(page)
        assert "you" in page.inner_text("#actor")


def test_a_slider_previews_its_skill_without_a_step_and_a_key_runs_it(page, run):
    with program(ZPOLICY, TASK, f"skills.file={run[0] / 'skills.safetensors'}") as (_, address):
        open_page(page, address)
        ends = []
        for value in ["-3", "3"]:
            steps, start = int(page.inner_text("#steps")), observation(page)["hand_pos"]
            still = page.evaluate(PICTURE)
            page.locator("#sliders input").first.fill(value)
            page.wait_for_selector("text=Run this skill")
            page.wait_for_function(f"(still) => {PICTURE} !== still", arg=still)
            assert int(page.inner_text("#steps")) == steps
            page.keyboard.press("x")
            settle(page)
            assert int(page.inner_text("#steps")) == steps + 6
            ends.append([now - then for now, then in zip(observation(page)["hand_pos"], start, strict=True)])
        assert ends[0] != pytest.approx(ends[1], abs=1e-3)


def test_closing_the_page_lets_go_of_its_keys_and_keeps_the_episode(chromium, page, tmp_path):
    with program(ZPOLICY, TASK, "--record", tmp_path / "demos.hdf5") as (process, address):
        first = chromium.new_page()
        open_page(first, address)
        first.keyboard.down("Period")
        first.wait_for_function("() => document.getElementById('steps').textContent > 2")
        first.close()
        open_page(page, address)
        page.keyboard.press("Period")
        settle(page)
        steps = int(page.inner_text("#steps"))
        page.keyboard.press("Enter")
        settle(page)
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.communicate()[0])
        assert (process.returncode, summary["episodes"], summary["steps"]) == (0, 1, steps) and steps > 7


def test_a_tasks_names_stay_text(page, tmp_path):
    shutil.copy(TASK.with_name("scene.xml"), tmp_path)
    task = tmp_path / "<i>place.toml"
    task.write_text(TASK.read_text().replace("hands.hand", 'hands."<b>"').replace('"hand"', '"<b>"'))
    with program(ZPOLICY, task) as (_, address):
        open_page(page, address)
        assert page.inner_text("#task") == "<i>place" and "<b>_pos" in observation(page)


def test_another_sites_page_cannot_connect_even_with_the_address(page):
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    connect = """(address) => new Promise((done) => Object.assign(
        new WebSocket(address.replace('http', 'ws') + 'socket'),
        {onopen: () => done(true), onerror: () => done(false)}))"""
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other,
        program(ZPOLICY, TASK) as (_, address),
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert not page.evaluate(connect, address)
        open_page(page, address)
        assert page.evaluate(connect, address)
        other.shutdown()
