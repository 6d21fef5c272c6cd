"""`zpolicy play` in real browsers. `play_in_browser.sh` runs these."""

import functools
import http.server
import json
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from common.playing import Demonstrator, launch, observation, open_page, program, settle
from common.tunnel import Tunnel
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
ZPOLICY = str(ROOT / "target/release/zpolicy")
TASK = ROOT / "examples/gripper/place.toml"
PICTURE = "document.getElementById('scene').toDataURL()"
# A page keeps calling a program that has stopped. Firefox counts it as an error when a call is refused, or
# when the page closes in the middle of one.
RECONNECTING = re.compile("establish a connection|was interrupted while the page was loading")


def zpolicy(*words):
    done = subprocess.run([ZPOLICY, *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def browsers():
    with sync_playwright() as playwright:
        yield functools.cache(lambda name: launch(playwright, name))


@pytest.fixture(params=["chromium", "firefox"])
def page(browsers, request):
    page = browsers(request.param).new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not [error for error in errors if not RECONNECTING.search(error.message)]


@pytest.fixture(scope="module")
def recording(browsers, tmp_path_factory):
    """The page is closed and the program killed straight after the episode is kept."""
    path = tmp_path_factory.mktemp("play") / "demos.hdf5"
    with program(ZPOLICY, TASK, "--record", path) as (_, address):
        page = browsers("chromium").new_page()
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
            page.wait_for_selector("text=Close preview")
            page.wait_for_function(f"(still) => {PICTURE} !== still", arg=still)
            assert int(page.inner_text("#steps")) == steps
            page.keyboard.press("x")
            settle(page)
            assert int(page.inner_text("#steps")) == steps + 6
            ends.append([now - then for now, then in zip(observation(page)["hand_pos"], start, strict=True)])
        assert ends[0] != pytest.approx(ends[1], abs=1e-3)


def test_closing_the_page_lets_go_of_its_keys_and_keeps_the_episode(page, tmp_path):
    with program(ZPOLICY, TASK, "--record", tmp_path / "demos.hdf5") as (process, address):
        first = page.context.new_page()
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


def tap(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def click(page, words):
    page.locator("button:visible", has_text=words).click()
    settle(page)


def figures(page):
    return [int(page.inner_text(name)) for name in ["#episode", "#kept"]]


def finished(page, process):
    """Returns what the program printed, once the page has been told too."""
    expect(page.locator("#link")).to_contain_text("Finished")
    return json.loads(process.communicate(timeout=30)[0])


def test_enter_presses_a_button_only_straight_after_a_tab_to_it(page, tmp_path):
    with program(ZPOLICY, TASK, "--record", tmp_path / "demos.hdf5") as (_, address):
        open_page(page, address)
        assert "demos.hdf5" in page.inner_text("#file") and "cube to goal" in page.inner_text("#goal")
        click(page, "Discard")
        tap(page, "r", "NumpadEnter")
        assert figures(page) == [3, 1]
        tap(page, "r")
        page.focus("[data-code=Enter]")
        tap(page, "Tab", "Enter")
        assert figures(page) == [4, 1]
        page.focus("[data-code=Backspace]")
        tap(page, "r", "NumpadEnter")
        assert figures(page) == [5, 2]
        tap(page, "r")
        page.click("summary")
        tap(page, "Enter")
        assert figures(page) == [6, 3]


def test_a_keep_and_a_discard_are_undone_and_finish_asks_and_loses_nothing(page, tmp_path):
    with program(ZPOLICY, TASK, "--record", tmp_path / "demos.hdf5") as (process, address):
        open_page(page, address)
        tap(page, "r", "Backspace", "Backspace", "Control+z")
        assert figures(page) == [1, 0] and page.inner_text("#steps") != "0"
        tap(page, "Enter", "f")
        click(page, "Undo")
        assert figures(page) == [1, 0] and not (tmp_path / "demos.hdf5").exists()
        page.locator("[data-code=Enter]").evaluate("(button) => { button.click(); button.click(); }")
        settle(page)
        assert figures(page) == [2, 1]
        page.click("#finish")
        assert "Episode 2 is neither" in page.inner_text("#question")
        tap(page, "Enter")
        assert figures(page) == [2, 1] and page.is_hidden("#question")
        page.click("#finish")
        page.click("#leave")
        summary = finished(page, process)
        assert summary["episodes"] == zpolicy("demos", "inspect", tmp_path)["episodes"] == 1
        aside = Path(summary["unkept"]).rename(tmp_path / "aside.hdf5")
        assert zpolicy("demos", "inspect", aside)["episodes"] == 1


def test_the_program_does_not_finish_while_an_episode_is_only_in_memory(page, tmp_path, monkeypatch):
    folder = tmp_path / "gone"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    with program(ZPOLICY, TASK, "--record", folder / "demos.hdf5") as (process, address):
        open_page(page, address)
        shutil.rmtree(folder)
        tap(page, "r", "Enter", "Backspace")
        page.click("#finish")
        assert "NOT SAVED" in page.inner_text("#question")
        page.click("#leave")
        expect(page.locator("#message")).to_contain_text("Cannot finish")
        process.send_signal(signal.SIGINT)
        assert any("Another Ctrl-C" in line for line in process.stderr)
        open_page(page, address)
        assert "NOT SAVED" in page.inner_text("#failure")
        folder.mkdir()
        click(page, "Save again")
        assert page.is_hidden("#failure")
        page.click("#finish")
        assert finished(page, process)["episodes"] == 1


def test_a_stalled_or_cut_link_says_so_and_never_says_finished(page):
    with program(ZPOLICY, TASK) as (process, address), Tunnel(address) as tunnel:
        open_page(page, tunnel.address)
        notice = page.locator("#link")
        tunnel.flows.clear()
        page.click("#finish")
        expect(notice).to_contain_text("stalled", timeout=10_000)
        tunnel.cut()
        expect(notice).to_contain_text("may still be running")
        assert process.poll() is None
        tunnel.flows.set()
        expect(notice).to_be_empty(timeout=20_000)
        page.click("#finish")
        assert finished(page, process)["episodes"] == 0


def test_a_double_enter_keeps_one_of_a_policys_episodes(page, run, tmp_path):
    with program(ZPOLICY, run[0], "--record", tmp_path / "demos.hdf5") as (_, address):
        open_page(page, address)
        page.wait_for_function("() => document.getElementById('steps').textContent > 20")
        page.keyboard.press("Enter")
        page.wait_for_function("() => episode.textContent == 2 && steps.textContent > 1")
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text("nothing to keep")
        assert figures(page) == [2, 1]


def test_an_ended_episode_says_why_and_the_view_can_be_reset(page, tmp_path):
    shutil.copy(TASK.with_name("scene.xml"), tmp_path)
    task = tmp_path / "fails.toml"
    task.write_text('failure = { height = "hand", above = 0.01 }\n' + TASK.read_text())
    with program(ZPOLICY, task) as (_, address):
        open_page(page, address)
        tap(page, "r", "w")
        assert page.inner_text("#actor") == "ended" and "height of hand" in page.inner_text("#ending")
        home = page.evaluate(PICTURE)
        page.hover("#scene")
        page.mouse.wheel(0, 300)
        page.wait_for_function(f"(home) => {PICTURE} !== home", arg=home)
        click(page, "Reset view")
        assert page.evaluate(PICTURE) == home


def test_sliders_outlast_a_reload_and_are_in_view_with_the_scene_and_the_keys(page, run, tmp_path):
    skills = f"skills.file={run[0] / 'skills.safetensors'}"
    with program(ZPOLICY, TASK, skills, "--record", tmp_path / "demos.hdf5") as (_, address):
        open_page(page, address)
        page.locator("#sliders input").first.fill("1.7")
        page.wait_for_selector("text=Close preview")
        open_page(page, address)
        assert page.locator("#sliders input").first.input_value() == "1.7"
        for width in [500, 900, 1400]:
            page.set_viewport_size({"width": width, "height": 760})
            for part in ["#scene", "#legend", "#sliders", "#finish", "[data-code=Enter]", "[data-code=KeyX]"]:
                expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
            assert page.locator("#scene").bounding_box()["height"] > 240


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
