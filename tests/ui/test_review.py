"""The review page in a real browser, on a server that the test starts."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import expect

import topawr
from benchmarks.footage import CAMERA, moving_picture, write_video
from tests import tiny
from tests.scripted import square_at
from topawr.data.dataset import open_dataset
from topawr.labels.marks import Mark
from topawr.labels.marks_file import read_marks

expect.set_options(timeout=60_000)


@pytest.fixture
def visit(browser):
    """Opens an address, or serves a dataset and opens that. The page may ask nothing of any other server."""
    context, faults, servers = browser.new_context(viewport={"width": 1280, "height": 800}), [], []

    def call(url, episode=""):
        if isinstance(url, Path):
            servers.append(topawr.review(url, port=0, browser=False, wait=False))
            url = servers[-1].url
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        page.goto(f"{url}#{episode}")
        expect(page.locator(".name")).to_contain_text(f"Episode {episode}")
        return page

    yield call
    context.close()
    for server in servers:
        server.stop()
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def listed(page):
    return [int(text) for text in page.locator("#episodes b").all_inner_texts()]


def marks_shown(page):
    return page.locator(".notes :is(li.good, li.bad, li.cut, li.restored) :is(.call, .link)")


def place(page, share):
    box = page.locator(".curves").bounding_box()
    return box["x"] + 30 + share * (box["width"] - 60), box["y"] + 50


def drag(page, start, end):
    page.mouse.move(*place(page, start))
    page.mouse.down()
    page.mouse.move(*place(page, end), steps=3)
    page.mouse.up()


@contextmanager
def command(root, port):
    """`topawr review` in a process of its own. Gives its address and port."""
    words = [sys.executable, "-m", "topawr", "review", "--repo-id", root, "--no-browser", "--json", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            result = json.loads("".join(takewhile("}\n".__ne__, server.stdout)) + "}")
            yield result["url"], result["port"]
        finally:
            server.terminate()
    assert server.returncode == 0


def test_marks_survive_a_reload_and_a_restart_and_get_no_weight_in_training(visit):
    root = tiny.copy()
    with command(root, 0) as (url, port):
        page = visit(url, 0)
        press(page, "b", "n", "g")
        following = listed(page)[listed(page).index(0) + 1]
        expect(page.locator(".name")).to_have_text(f"Episode {following}")
        expect(marks_shown(page)).to_have_text(["good"])
        press(page, "u")
        expect(marks_shown(page)).to_have_count(0)

        page.locator("#episodes li").nth(listed(page).index(3)).click()
        press(page, "Space", "Home", "ArrowRight", "c", "ArrowRight", "c")
        expect(marks_shown(page)).to_have_count(2)
        drag(page, 0.6, 0.8)
        expect(marks_shown(page)).to_have_text(["cut", "0.5\u20131.0 s", "cut", "1.5\u20132.0 s"])
        page.mouse.click(*place(page, 0.7))
        expect(page.locator(".now-weight")).to_have_text("0.00")
        page.reload()
        expect(page.locator(".curves .cut rect")).to_have_count(2)
        press(page, "Control+z")
        expect(page.locator(".curves .cut rect")).to_have_count(1)

    press(page, "b")
    expect(page.locator("#toast")).to_contain_text("nothing can be saved")
    with command(root, port):
        expect(page.locator("#lost")).to_be_hidden()
        page = visit(url, 3)
        expect(marks_shown(page)).to_have_text(["cut", "0.5\u20131.0 s"])
        expect(page.locator("#episodes li.bad b")).to_have_text(["0"])
    assert read_marks(open_dataset(str(root))) == {0: Mark("bad"), 3: Mark(cuts=((5, 10),))}
    weights = np.load(tiny.train(root).output_dir / "weights.npy")
    start = open_dataset(str(root)).episodes[3].start
    assert np.flatnonzero(weights == 0).tolist() == [*range(20), *range(start + 5, start + 10)]


def test_findings_come_first_and_can_be_filtered_dismissed_and_exported_around(visit):
    page = visit(root := tiny.copy())
    assert sorted(listed(page)[:2]) == [2, 5]
    page.select_option("#filter", "Finding: undone")
    assert sorted(listed(page)) == [2, 5]
    page.locator("#episodes li").nth(listed(page).index(2)).click()
    press(page, "f", "ArrowRight")
    page.wait_for_function("() => document.querySelector('.now-weight').value < 0.1")
    press(page, "d")
    expect(page.locator(".notes .dismissed .call")).to_have_text(["undone"])
    page.wait_for_function("() => document.querySelector('.now-weight').value > 1")
    assert [(each.episode, each.kind) for each in topawr.mark(root).dismissed] == [(2, "undone")]

    page.select_option("#filter", "All")
    page.locator("#episodes li").nth(listed(page).index(7)).click()
    press(page, "b", "e")
    expect(page.locator("#export pre")).to_contain_text("Would write")
    assert not Path("outputs/datasets").exists()
    page.get_by_role("button", name="Write the dataset").click()
    expect(page.locator("#export pre")).to_contain_text("Wrote")
    (exported,) = Path("outputs/datasets").iterdir()
    assert max(episode.length for episode in open_dataset(str(exported)).episodes) == 26  # episode 7 had 27 frames


def test_two_tabs_and_the_command_line_see_each_other_and_undo_only_their_own(visit):
    first = visit(root := tiny.copy(), 1)
    second = visit(first.url.partition("#")[0], 1)
    drag(second, 0, 0.25)
    first.bring_to_front()
    press(first, "g")
    topawr.mark(root, bad=6)
    for page in (first, second):
        expect(marks_shown(page)).to_have_text(["good", "cut", "0.0\u20130.5 s"])
        expect(page.locator("#episodes li.bad b")).to_have_text(["6"])
    press(second, "u")
    expect(marks_shown(first)).to_have_text(["good"])
    press(second, "b")
    expect(marks_shown(first)).to_have_text(["bad"])
    press(first, "u")
    expect(first.locator("#toast")).to_contain_text("marked in another place since")
    assert topawr.mark(root).bad == [1, 6]


def test_all_cameras_play_in_step_whatever_their_codec_and_a_missing_one_says_so(squares, visit):
    info = json.loads((squares / "meta/info.json").read_text())
    info["features"] |= {"observation.images.side": {"dtype": "video"}}
    (squares / "meta/info.json").write_text(json.dumps(info))
    write_video(squares / "videos/observation.images.side/013.mp4", moving_picture(53, 64, 64), 10, "mpeg4", None, {})
    page = visit(squares, 13)
    expect(page.locator("#notices")).to_contain_text("no labels yet")
    press(page, "+")
    playing = "() => [...document.querySelectorAll('video')].every(v => v.currentTime > 1 && v.playbackRate == 2)"
    page.wait_for_function(playing)
    press(page, "Home", *["ArrowRight"] * 8)
    settled = "() => [...document.querySelectorAll('video')].every(v => v.paused && !v.seeking && v.currentTime == 4)"
    page.wait_for_function(settled)
    for video in page.locator("video").all():
        shown = np.array(Image.open(io.BytesIO(video.screenshot())).convert("RGB"))
        assert square_at(shown[None]) == pytest.approx(40 / 52, abs=0.04)

    page.locator("#episodes li").first.click()
    expect(page.locator(".absent:visible")).to_contain_text("side/000.mp4 is missing")
    page.wait_for_function("() => document.querySelector('video').currentTime > 0.5")


def test_labels_follow_a_renumbering_and_a_task_stays_text(squares, model, visit):
    task = '</script><img src=x onerror="document.title=1"> {{ 7*7 }}'
    videos = squares / "videos" / CAMERA
    write_video(videos / "001.mp4", list(moving_picture(40, 64, 64, seed=1))[::-1], 10)
    rows = [{"episode_index": index, "length": 40, "tasks": [task]} for index in range(2)]
    (squares / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model.judge = lambda frames, query: 8 * square_at(frames)[1::2]
    topawr.relabel(squares, episodes="0-1", check=False)
    shutil.move(videos / "001.mp4", videos / "000.mp4")
    page = visit(squares, 0)
    press(page, "End")
    page.wait_for_function("() => document.querySelector('.now-progress').value < 0.2")
    assert (page.locator(".about").inner_text(), page.locator("#episode img").count()) == (task, 0)


def test_joints_take_overs_and_first_frames_fit_a_tablet(visit):
    root = tiny.copy_as_v21()
    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["intervention"] = {"dtype": "bool", "shape": [1]}
    (root / "meta/info.json").write_text(json.dumps(info))
    data = open_dataset(str(root)).episodes[4].data
    pq.write_table(pq.read_table(data).append_column("intervention", pa.array([False] * 10 + [True] * 11)), data)
    page = visit(root, 4)
    page.set_viewport_size({"width": 768, "height": 1024})
    expect(page.locator("#joints .measured")).to_have_count(6)
    expect(page.locator("#joint-names span").last).to_have_text("gripper.pos")
    expect(page.get_by_text("a person took over")).to_be_visible()
    page.wait_for_function(
        "() => Math.abs(document.querySelector('.take-over rect').getBoundingClientRect().x - 384) < 9"
    )
    for part in ("video", ".curves", "#joints", "[data-do=undo]", "#episodes li[aria-selected=true]"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.9)
    press(page, "s")
    page.wait_for_function("() => [...document.querySelectorAll('#first-frames img')].filter(i => i.naturalWidth)[7]")
    page.locator("#first-frames button").nth(6).click()
    expect(page.locator(".name")).to_have_text("Episode 6")
