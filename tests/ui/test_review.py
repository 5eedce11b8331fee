"""The review page in a real browser, on a server that the test starts."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import expect

import topawr
from benchmarks.footage import CAMERA, moving_picture, write_dataset, write_video
from tests import tiny
from tests.pushing import PAUSED, STEADY, way, write_pushing
from tests.scripted import square_at
from tests.ui.pages import drag, listed, marks_shown, place, press, saved
from topawr.data.dataset import open_dataset
from topawr.labels.marks import Mark


def across(video):
    return square_at(video.frames)


def test_marks_and_the_way_back_survive_a_reload_and_so_do_the_filter_and_the_order(visit):
    page = visit(root := tiny.copy(), 0)
    press(page, "b", "n", "g")
    following = listed(page)[listed(page).index(0) + 1]
    expect(page.locator(".name")).to_have_text(f"Episode {following}")
    expect(marks_shown(page)).to_have_text(["good"])
    press(page, "u")
    expect(marks_shown(page)).to_have_count(0)

    page.select_option("#filter", "Not good or bad yet")
    page.select_option("#order", "length")
    page.locator("#episodes li").nth(listed(page).index(3)).click()
    press(page, "Space", "Home", "ArrowRight", "c", "ArrowRight", "c")
    drag(page, 0.6, 0.8)
    expect(marks_shown(page)).to_have_text(["cut", "0.5\u20131.0 s", "cut", "1.5\u20132.0 s"])
    page.mouse.click(*place(page, 0.7))
    expect(page.locator(".now-weight")).to_have_text("0.00")
    before = listed(page)
    page.reload()
    expect(page.locator(".curves .cut rect")).to_have_count(2)
    assert (listed(page), 0 in before, before[0]) == (before, False, 7)
    press(page, "Control+z")
    assert saved(page, root) == {0: Mark("bad"), 3: Mark(cuts=((5, 10),))}


def test_findings_come_first_and_can_be_filtered_and_dismissed(visit):
    ways = [STEADY, STEADY, way((0, 0), (25, 0.6), (40, 0.1), (80, 1)), *[STEADY] * 3]
    topawr.relabel(root := write_pushing(Path("set").absolute(), ways), reward=across)
    page = visit(root)
    assert listed(page)[0] == 2
    page.select_option("#filter", "Finding: undone")
    assert listed(page) == [2]
    press(page, "f", "ArrowRight")
    expect(page.locator(".now-left-out")).to_have_text("here: work that was undone")
    expect(page.locator(".now-weight")).to_have_text("0.00")
    expect(page.locator(".notes")).to_contain_text("Left out of training")
    press(page, "d")
    expect(page.locator(".notes .dismissed .call")).to_have_text(["undone"])
    page.wait_for_function("() => document.querySelector('.now-weight').value > 0.9")
    assert [(wrong.episode, wrong.kind) for wrong in topawr.mark(root).dismissed] == [(2, "undone")]


def test_an_export_is_written_once_although_its_dialog_is_closed_and_the_page_reloaded(visit):
    page = visit(tiny.copy(), 7)
    press(page, "b", "e")
    expect(page.locator("#export pre")).to_contain_text("Would write")
    assert not Path("outputs/datasets").exists()
    write = page.get_by_role("button", name="Write the dataset")
    write.click()
    press(page, "Escape", "e")
    expect(page.locator("#export pre")).to_contain_text("Wrote")
    page.reload()
    expect(page.locator(".name")).to_have_text("Episode 7")
    press(page, "e")
    expect(page.locator("#export pre")).to_contain_text("Wrote")
    expect(write).to_be_disabled()
    (exported,) = Path("outputs/datasets").iterdir()
    assert max(episode.length for episode in open_dataset(str(exported)).episodes) <= 26  # episode 7 had 27 frames

    press(page, "Escape", "b", "e")
    expect(page.locator("#export pre")).to_contain_text("Your earlier export stays")
    expect(write).to_be_enabled()


def test_endings_in_doubt_are_side_by_side_and_one_key_answers_for_each(visit):
    ends = [1, 0.9, 0.6, 0.95, 0.85, 0.62, 1, 0.88, 0.58, 0.92]
    root = write_pushing(Path("set").absolute(), [way((0, 0), (40, end)) for end in ends])
    assert topawr.relabel(root, reward=across).detection.in_doubt == [2, 5, 8]
    assert topawr.report(root, videos=False).path.read_text("utf-8").count('class="call in-doubt"') == 3
    page = visit(root)
    page.get_by_role("button", name="Did these succeed?").click()
    tiles = page.locator("#last-frames [role=option]")
    expect(tiles.locator("b")).to_have_text(["Episode 2", "Episode 5", "Episode 8"])
    page.wait_for_function("() => [...document.querySelectorAll('#last-frames img')].every(i => i.naturalWidth)")
    boxes = [tile.bounding_box() for tile in tiles.all()]
    assert boxes[0]["y"] == boxes[1]["y"]
    for tile, end in zip(tiles.all(), (0.6, 0.62, 0.58), strict=True):
        picture = Image.open(io.BytesIO(page.request.get(tile.locator("img").evaluate("i => i.src")).body()))
        assert square_at(np.array(picture)[None]) == pytest.approx(end, abs=0.03)

    press(page, "n", "u", "y", "n")
    expect(tiles.locator(".call")).to_have_text(["good", "bad", "in doubt"])
    assert saved(page, root) == {2: Mark("good"), 5: Mark("bad")}
    kept = topawr.load_labels(root).groupby("episode_index").weight.min() > 0
    assert kept[[2, 5, 8]].tolist() == [True, False, True]
    press(page, "Enter")
    expect(page.locator("#episode .name")).to_have_text("Episode 8")
    expect(page.locator(".notes")).to_contain_text("It may have failed")


def test_stepping_shows_every_frame(visit):
    page = visit(write_dataset(Path("set").absolute(), [16], fps=30), 0)
    shown = """() => {
        const video = document.querySelector('video');
        if (!video.paused || video.seeking || video.readyState < 2) return false;
        if (!video.ended && Math.abs(video.currentTime - player.now()) > 0.002) return false;
        if (video.ended && player.now() < 0.5) return false;
        const frame = new VideoFrame(video), number = Math.round(frame.timestamp * 30e-6);
        frame.close();
        return [number];
    }"""
    frames = []
    for key in ["Home", *"." * 16, *"," * 3]:
        press(page, key)
        frames += page.wait_for_function(shown).json_value()
    assert frames == [*range(16), 15, 14, 13, 12]


def test_the_findings_are_in_view_in_a_low_window(visit):
    page = visit(write_pushing(Path("set").absolute(), [PAUSED, STEADY]), 0)
    page.set_viewport_size({"width": 1280, "height": 590})
    expect(page.locator("#notices .verdict")).to_be_visible()
    for part in (".notes .finding", "video", ".curves", "[data-do=bad]", "[data-do=cut]"):
        expect(page.locator(f"#episode {part}").first).to_be_in_viewport(ratio=0.99)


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
    saved(second, root)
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
