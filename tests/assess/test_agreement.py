"""Training, the export, the label file, the review page and the report all follow one assessment."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import topawr
from benchmarks.footage import CAMERA, write_video
from tests.pushing import FPS, PAUSED, STEADY, pictures, video_of, way, write_pushing
from tests.scripted import square_at
from topawr.data.dataset import open_dataset
from topawr.data.demos import STATE
from topawr.support.arrays import mask_of
from topawr.training.data import gather
from topawr.training.lesson import new_lesson
from topawr.training.recipe import load_recipe
from topawr.ui.review.session import Session


def across(video):
    return square_at(video.frames)


def trained_on(given):
    """By episode: whether training has each frame. Each part must hold just those frames' joints."""
    recipe = load_recipe("awr", [f"dataset.repo_id={given}", "dataset.validation=0"])[1]
    lesson = new_lesson(gather(recipe.dataset, labelled=True)[0], recipe, 16)
    masks = [
        mask_of(sum(pieces, ()), demo.episode.length) for demo, pieces in zip(lesson.demos, lesson.pieces, strict=True)
    ]
    expected = [demo.columns[STATE][mask] for demo, mask in zip(lesson.demos, masks, strict=True)]
    np.testing.assert_array_equal(
        np.concatenate([x.demo.columns[STATE] for x in lesson.training()]), np.concatenate(expected)
    )
    return masks


def agreed(root, given=None):
    """The frames that all of them keep, and the report's rows. `given` is a profile."""
    given, masks = given or root, trained_on(given or root)
    lengths = [len(mask) for mask in masks]

    def from_seconds(rows):
        spans = [[(round(start * fps), round(end * fps)) for start, end in row["kept"]] for row in rows]
        return list(map(mask_of, spans, lengths))

    dataset = open_dataset(str(root))
    fps, exported = dataset.fps, topawr.export(given, dry_run=True).episodes
    session = Session(dataset, None)
    list(session.read_all())
    view, marks, _ = session.current()
    page = topawr.report(root, videos=False).path.read_text(encoding="utf-8")
    rows = json.loads(re.search(r'<script type="application/json">(.*?)</script>', page, re.DOTALL)[1])
    table = topawr.load_labels(given)
    others = {
        "export": [
            mask_of([s for x in exported if x.source_episode == n for s in x.spans], x) for n, x in enumerate(lengths)
        ],
        "review": from_seconds([view.detail(episode, marks) for episode in dataset.episodes]),
        "report": from_seconds(rows),
        "load_labels": [weights.to_numpy() > 0 for _, weights in table.groupby("episode_index").weight],
    }
    for name, theirs in others.items():
        np.testing.assert_array_equal(np.concatenate(theirs), np.concatenate(masks), name)
    assert [row["outcome"] for row in view.overview(marks)["episodes"]] == [row["outcome"] for row in rows]
    return masks, rows


def random_way(rng):
    """It moves, waits and slips back at random, and may stop short."""
    points = [(0, 0.0)]
    goal = 1.0 if rng.random() < 0.8 else rng.uniform(0.2, 0.6)
    while points[-1][1] < goal:
        frame, share = points[-1]
        change = rng.choice([0.25, 0.25, 0.25, 0, -0.25])
        points.append(
            (frame + rng.integers(8, 16) if change else frame + rng.integers(2, 25), np.clip(share + change, 0, goal))
        )
    return way(*points, (points[-1][0] + rng.integers(1, 20), goal))


@pytest.mark.parametrize("seed", range(6))
def test_they_agree_on_every_frame_of_a_random_recording(seed, tmp_path):
    rng = np.random.default_rng(seed)
    root = write_pushing(tmp_path / "set", [random_way(rng) for _ in range(10)])
    outcomes = {index: rng.choice(["success", "partial", "failure"]) for index in rng.choice(10, 3).tolist()}
    result = topawr.relabel(root, reward=across, outcomes=outcomes)
    masks, _ = agreed(root)
    np.testing.assert_array_equal(pq.read_table(result.path)["topawr.weight"].to_numpy() > 0, np.concatenate(masks))

    def stretches():
        return [
            f"{rng.integers(10)}:{(start := rng.uniform(0, 0.8)):.1f}-{start + rng.uniform(0.2, 3):.1f}"
            for _ in range(3)
        ]

    good, bad = rng.permutation(10)[:2].tolist()
    dismissed = [f"{finding.episode}:{finding.kind}" for finding in result.findings[::3]]
    topawr.mark(root, dismiss=dismissed)
    topawr.mark(root, good=good, bad=bad, cut=stretches(), restore=stretches())
    marked, rows = agreed(root)
    assert not np.array_equal(np.concatenate(marked), np.concatenate(masks))
    again = topawr.relabel(root, reward=across)
    assert again.detection.failed == [row["episode"] for row in rows if row["outcome"] == "failure"]
    np.testing.assert_array_equal(pq.read_table(again.path)["topawr.weight"].to_numpy() > 0, np.concatenate(marked))


def test_a_black_second_costs_its_stretch_and_once_it_is_cut_nothing_more(tmp_path):
    slow = way((0, 0), (79, 1))
    root = write_pushing(tmp_path / "set", [slow] * 6)
    frames = np.array(list(pictures(slow)))
    frames[30:40] = 0
    write_video(video_of(root, 2), frames, FPS)
    assert [x.episode for x in topawr.relabel(root, reward=across_in_the_dark).findings if x.subject == CAMERA] == [2]
    assert not agreed(root)[0][2][30:40].any()
    topawr.mark(root, cut="2:3-4")
    assert np.flatnonzero(~agreed(root)[0][2]).tolist() == list(range(30, 40))


def across_in_the_dark(video):
    with np.errstate(invalid="ignore"):
        shares = across(video)
    seen = np.flatnonzero(~np.isnan(shares))
    return np.interp(np.arange(len(shares)), seen, shares[seen]) if len(seen) else np.zeros(len(shares))


@pytest.mark.parametrize("by_name", [True, False], ids=["with the profile", "with only the folder"])
def test_an_outcome_that_is_corrected_after_labelling_counts_everywhere(tmp_path, by_name):
    root = write_pushing(tmp_path / "set", [STEADY] * 6)
    Path("mine.yaml").write_text(f"repo_id: {root}\noutcomes: outcomes.csv\n")
    Path("outcomes.csv").write_text("episode,outcome\n1,success\n2,success\n")
    topawr.relabel("mine.yaml", reward=across)
    Path("outcomes.csv").write_text("episode,outcome\n1,success\n2,failure\n")
    masks, rows = agreed(root, "mine.yaml" if by_name else None)
    assert ([n for n, mask in enumerate(masks) if not mask.any()], rows[2]["call"]) == ([2], "failure (known)")


def test_take_overs_that_are_episodes_of_their_own_are_kept_whole(tmp_path):
    brief = [way((0, start), (14, start + 0.3)) for start in np.linspace(0, 0.7, 12)]
    feature = {"intervention": {"dtype": "bool", "shape": [1]}}
    root = write_pushing(
        tmp_path / "set", [STEADY] * 8 + brief, more=lambda n: {"intervention": [n == 15] * n}, features=feature
    )
    assert topawr.relabel(root, reward=across).detection.failed == []
    assert all(mask.all() for mask in agreed(root)[0])


def test_a_dismissed_pause_is_idle_nowhere(tmp_path):
    root = write_pushing(tmp_path / "set", [PAUSED, *[STEADY] * 5])
    assert len(topawr.relabel(root, reward=across).detection.idle) == 1
    assert agreed(root)[1][0]["idle_seconds"] == pytest.approx(3)
    topawr.mark(root, dismiss="0:idle")
    masks, rows = agreed(root)
    assert (masks[0].all(), rows[0]["idle"], rows[0]["idle_seconds"]) == (True, [], 0)
    assert topawr.relabel(root, reward=across).detection.idle == []
