"""The report in a real browser, opened from the disk with the network switched off."""

import csv
import io
import json
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import expect

import topawr
from benchmarks.footage import CAMERA, moving_picture, write_dataset, write_video
from tests.pushing import PAUSED, STEADY, write_pushing
from tests.scripted import filled, square_at
from topawr.data.video import scan_file
from topawr.labels.file import INFO_KEY
from topawr.support.errors import TopawrError
from topawr.trials.plan import TRIALS_FILE

HOSTILE = '=1+1 </script><img src=x onerror="document.title=1"> {{ 7*7 }} 把方块'


def settled(page, video):
    page.wait_for_function("video => video.readyState >= 2 && !video.seeking", arg=video.element_handle())


def test_the_verdict_is_first_the_table_sorts_and_the_curve_seeks_the_video(squares, model, opened, tmp_path):
    # No browser plays this codec.
    write_video(squares / f"videos/{CAMERA}/013.mp4", moving_picture(53, 64, 64), 10, "mpeg4", options={"b": "2M"})
    model.judge = lambda frames, query: 8 * square_at(frames)[1::2] * ("square" in query.question)
    topawr.relabel(squares)
    made = topawr.report(out="made/my report #1.html")
    page = opened(shutil.move(made.path.parent, tmp_path / "moved") / made.path.name)
    assert "follows the task" in page.locator(".verdict").inner_text()
    assert page.locator(".verdict").bounding_box()["y"] < page.locator("table").first.bounding_box()["y"]
    assert (page.locator(".chart .series").count(), page.locator(".chart .bar").count()) == (5, 24)

    for first in ("0", "13"):
        page.get_by_role("button", name="Seconds").click()
        expect(page.locator(".episodes td").first).to_have_text(first)
    page.locator(".episodes tbody tr").first.click()
    expect(page.locator(".viewer .name")).to_have_text("Episode 13")
    video, curve = page.locator(".viewer video"), page.locator(".curves .progress")
    settled(page, video)
    curve.scroll_into_view_if_needed()
    box = curve.bounding_box()
    page.mouse.click(box["x"] + 0.75 * box["width"], box["y"] + 20)
    settled(page, video)
    assert video.evaluate("video => video.currentTime") == pytest.approx(0.75 * 5.2, abs=0.1)
    shown = np.array(Image.open(io.BytesIO(video.screenshot())).convert("RGB"))
    margin = (shown.shape[1] - len(shown)) // 2
    assert square_at(shown[None, :, margin : margin + len(shown)]) == pytest.approx(0.75, abs=0.06)
    assert float(page.locator(".now-progress").inner_text()) == pytest.approx(0.72, abs=0.06)


def test_a_fitted_reward_shows_where_it_is_unsure_and_which_episodes_finished(squares, opened):
    path = topawr.relabel(squares, reward="fitted").path
    table = pq.read_table(path)
    info = json.loads(table.schema.metadata[INFO_KEY])
    scripted = {"0": {"unsure": [[1.0, 2.0]], "finished": False}, "1": {"unsure": []}}
    for episode, notes in ({index: {"finished": True} for index in info["topawr"]["episodes"]} | scripted).items():
        info["topawr"]["episodes"][episode]["notes"] |= notes
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | {INFO_KEY: json.dumps(info)}), path)

    page = opened(topawr.report(path, videos=False).path)
    stretch, curve = (page.locator(f".curves {part}").bounding_box() for part in (".unsure rect", ".weight"))
    ends = np.array([stretch["x"], stretch["x"] + stretch["width"]]) - curve["x"]
    np.testing.assert_allclose(ends / curve["width"] * 3.9, [1, 2], atol=0.05)
    expect(page.get_by_text("the reward is unsure here")).to_be_visible()
    calls = page.locator(".episodes .call").all_inner_texts()
    assert (calls[0], "finished" in calls) == ("in doubt", True)
    assert "a model's opinion" in page.inner_text("body")

    page.locator(".episodes tbody tr").nth(1).click()
    expect(page.locator(".unsure rect")).to_have_count(0)
    expect(page.get_by_text("the reward is unsure here")).to_be_hidden()


def test_it_shows_findings_marks_and_what_training_leaves_out(opened):
    ways = [PAUSED, STEADY, PAUSED, *[STEADY] * 5]
    topawr.relabel(root := write_pushing(Path("set").absolute(), ways), reward=lambda video: square_at(video.frames))
    topawr.mark(root, bad=1, good=3, cut="2:0.5-1.5", dismiss="2:idle")
    page = opened(topawr.report(root, videos=False).path)
    rows = page.locator(".episodes tbody tr")
    calls = [rows.nth(index).locator(".call").all_inner_texts() for index in range(4)]
    assert calls == [["idle"], ["bad (marked)"], ["cut"], ["good (marked)"]]
    assert rows.nth(1).locator("td").nth(3).inner_text() == "0.00"
    assert page.locator(".findings li").all_inner_texts() == ["Episode 0, 2.6-5.6 s: The arm hardly moves for 3.0 s."]

    band, curve = (page.locator(f".curves {part}").bounding_box() for part in (".left-out rect", ".weight"))
    assert (band["x"] - curve["x"], band["width"]) == pytest.approx(np.array([2.6, 3]) / 8 * curve["width"], abs=6)
    page.locator(".notes div", has_text="Left out of training").get_by_role("button").click()
    expect(page.locator(".key-left-out")).to_have_text("left out here: idle")

    rows.nth(2).click()
    expect(page.locator(".curves .cut rect")).to_have_count(1)
    expect(page.locator(".notes .dismissed .call")).to_have_text("idle")


def test_task_text_and_a_models_text_stay_text(squares, model, opened):
    model.reply = lambda text, pictures, form: filled(form, range(8) if form.numeric else [HOSTILE] * len(form.labels))
    topawr.relabel(squares, reward="describe", task=HOSTILE, episodes="0", check=False)
    page = opened(topawr.report(squares, videos=False).path)
    assert page.locator(".facts q").inner_text() == page.locator(".viewer .about").inner_text() == HOSTILE
    assert HOSTILE in page.locator(".notes li").last.inner_text()
    assert (page.locator("img").count(), page.title()) == (0, "Labels of me/squares · topawr")
    with page.expect_download() as download:
        page.get_by_text("Save as CSV").click()
    (row,) = csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig")))
    assert row["task"] == "'" + HOSTILE


def test_100_episodes_make_a_small_page_with_one_video(tmp_path, model, opened):
    root = write_dataset(tmp_path / "many", [12] * 100, (16, 32), fps=2)
    topawr.relabel(root, check=False)
    made = topawr.report(root, episodes="99")
    page = opened(made.path)
    assert (page.locator(".episodes tbody tr").count(), page.locator("video").count()) == (100, 1)
    assert made.path.stat().st_size < 2e5
    expect(page.locator(".absent")).to_be_visible()
    page.locator(".episodes tbody tr").last.click()
    settled(page, page.locator("video"))


def test_an_audit_a_run_and_an_evaluation_on_one_page(recorded, state_policy, camera_policy, opened):
    audit = topawr.audit(recorded, reward="true_progress,clock")
    trials = topawr.evaluate("sim", 2, [state_policy, camera_policy], time_limit=0.5)
    made = topawr.report(audit.output_dir, state_policy, trials.output_dir)
    page = opened(made.path)
    assert made.sections == ["audit", "training", "evaluation"]
    assert page.locator(".audit tbody .call").all_inner_texts() == ["follows task", "clock"]
    assert "of 5 steps" in page.locator(".training .tiles").inner_text()
    assert page.locator(".policies tr").nth(1).inner_text().split()[:7] == ["state", "0", "of", "2", "0%", "to", "84%"]
    assert "cannot tell yet" in page.locator(".evaluation .verdict").first.inner_text()
    assert page.locator(".trials video").count() == 4
    page.locator(".trials video").last.scroll_into_view_if_needed()
    page.wait_for_function("video => video.duration > 0.3", arg=page.locator(".trials video").last.element_handle())

    log = trials.output_dir / TRIALS_FILE
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:3]))
    blind = opened(topawr.report(trials.output_dir).path)
    assert ("stay hidden" in blind.inner_text("body"), blind.locator("table, video").count()) == (True, 0)


def test_the_overlay_is_an_mp4_with_the_curve_under_the_picture(squares, model):
    model.judge = lambda frames, query: square_at(frames)[1::2]
    topawr.relabel(squares, episodes="0-1")
    (path,) = topawr.report(squares, overlay=True, episodes="1").overlays
    with av.open(str(path)) as container:
        assert (container.streams.video[0].codec_context.name, container.streams.video[0].frames) == ("h264", 41)
    frames = scan_file(path).read([10, 40]).astype(int)
    drawn = ((frames[:, 670:, :, 2] - frames[:, 670:, :, 0]) > 100).any(axis=1)
    np.testing.assert_allclose([np.flatnonzero(each).max() / 640 for each in drawn], [0.26, 0.99], atol=0.03)


def test_labels_whose_videos_have_changed_are_shown_without_them(squares, model, capsys):
    path = topawr.relabel(squares, episodes="0").path
    write_video(squares / f"videos/{CAMERA}/000.mp4", moving_picture(40, 64, 64, seed=9), 10)
    assert topawr.report(path).videos is None
    assert "Episodes 0 have changed" in capsys.readouterr().err


def test_it_replaces_its_own_report_and_no_other_file(squares, model):
    topawr.relabel(squares, episodes="0")
    Path("mine.html").write_text("<p>mine")
    with pytest.raises(TopawrError, match="not a report of topawr's"):
        topawr.report(squares, out="mine.html")
    assert len({topawr.report(squares, out="again.html").path for _ in range(2)}) == 1
    with pytest.raises(TopawrError, match="holds nothing to report on"):
        topawr.report(squares / "meta")
