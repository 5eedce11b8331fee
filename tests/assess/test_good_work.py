"""Flawless episodes that are easy to misjudge, made from a real recording and labelled by the fitted reward."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import topawr
from benchmarks.faults import Source
from topawr.data.dataset import open_dataset

WRIST = "observation.images.main"


@pytest.fixture(scope="module")
def ball(shared):
    return open_dataset(str(shared / "datasets/so100_ball_v20"))


def kept_shares(root):
    weights = topawr.load_labels(root).groupby("episode_index").weight
    return weights.apply(lambda own: (own > 0).mean()).to_numpy()


def test_with_only_a_wrist_camera_an_early_stop_and_a_black_mat_are_no_flaws_but_half_a_task_is(ball, tmp_path):
    features = {key: x for key, x in ball.features.items() if key == WRIST or key not in ball.cameras}
    source, rng = Source(replace(ball, info=ball.info | {"features": features}), width=160), np.random.default_rng(0)

    def until_let_go(index, seconds):
        take = source.take(index)
        release = np.flatnonzero(take.action[:, -1] < 0.5)[-1]
        return take.showing(range(release + round(seconds * source.fps)))

    def over_a_mat(index, seconds):
        def mat(frame):
            return (12 + frame * 0.03 + rng.normal(0, 2, frame.shape)).astype(np.uint8)

        return source.take(index).through(WRIST, 40, 40 + round(seconds * source.fps), mat)

    changed = {2: until_let_go(2, 0.3), 9: until_let_go(9, 1), 4: over_a_mat(4, 0.5), 12: over_a_mat(12, 2)}
    root = source.write(tmp_path / "copy", changed | {15: source.take(15).showing(range(100))}, Path("untouched"))
    result = topawr.relabel(root)
    assert [each.kind for each in result.findings if each.episode != 15] == []
    assert np.delete(kept_shares(root), 15).min() > 0.9
    assert result.detection.failed == [15]


def test_a_few_marks_leave_the_other_episodes_finished(shared_copy):
    topawr.relabel(root := shared_copy("datasets/so100_ball_v20"))
    assert kept_shares(root).min() > 0.9
    topawr.mark(root, bad="5,12", good=7)
    page = topawr.report(root, videos=False).path.read_text(encoding="utf-8")
    assert page.count('<span class="call finished">') == 17
    assert np.flatnonzero(kept_shares(root) < 0.9).tolist() == [5, 12]
