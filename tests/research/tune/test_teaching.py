"""What tuning shows the model, and what it takes for the right answer."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from topawr.labels.marks import Mark
from topawr.labels.measurement import CONFIDENCE, ESTIMATE, FINISHED, Measurement
from topawr.labels.readings import column
from topawr.research.tune.audit import audit_of, has_helped
from topawr.research.tune.episodes import split_episodes
from topawr.research.tune.examples import Example, make_examples
from topawr.research.tune.loss import tuning_loss
from topawr.research.tune.placing import Placing, read_placing
from topawr.research.tune.targets import Target
from topawr.research.tune.texts import split_texts
from topawr.rewards.controls import other_task
from topawr.rewards.method import Video, Wording
from topawr.rewards.questions import ANSWERS
from topawr.vlm.model import Reel

TASK, NEIGHBOUR = "Put the spoon in the drawer.", "Stack the blocks."
WORDINGS = [Wording(kind, f"{kind} version {n}") for kind in ("words", "syntax", "goal") for n in "xyz"]
STEADY = [0, 0.25, 0.5, 0.75, 1]


def fitted(progress, confidence=1.0, finished=None):
    values = {ESTIMATE: np.array(progress), CONFIDENCE: np.broadcast_to(confidence, 5)}
    return Measurement("", TASK, 5, np.arange(5), values, {FINISHED: finished})


@pytest.mark.parametrize(
    ("given", "progress", "weight"),
    [
        ((None,), STEADY, [1, 0.2, 0.2, 0.2, 0.2]),
        ((fitted([0, 0.6, 0.2, 0.7, 0.9]),), [0, 0.6, 0.2, 0.7, 0.9], [1, 1, 1, 1, 1]),
        ((fitted([0, 0.2, 0.9, 0.6, 0.1], [1, 1, 0, 1, 0]),), [0, 0.2, 0.4, 0.6, 1], [1, 1, 0.2, 1, 0.2]),
        ((fitted([0, 0.9, 0.1, 0.9, 0.1], 0.1), 1.0), STEADY, [1, 0.2, 0.2, 0.2, 1]),
        ((fitted(STEADY, finished=True), 0.0), [0, 0.25, 0.5, 0.75, 0], [1, 1, 0, 0, 1]),
        ((fitted(STEADY), 0.5), [0, 0.25, 0.5, 0.75, 0.5], [1, 1, 0, 0, 1]),
        ((fitted([0, 0.4, 0.6, 0.2, 0.2], finished=False), 0.0), [0, 0.4, 0.6, 0.2, 0], [1, 1, 1, 1, 1]),
        ((fitted([0, 0.4, 0.6, 0.2, 0.2], finished=False), 1.0), [0, 0.4, 0.6, 0.2, 1], [1, 1, 0, 0, 1]),
        ((fitted(STEADY), None, Mark(cuts=((1, 3),))), STEADY, [1, 0, 0, 1, 1]),
    ],
    ids=["time", "sure", "gaps", "unsure", "unseen failure", "partial", "seen failure", "false alarm", "cut"],
)
def test_the_user_wins_over_the_fitted_reward_and_that_over_time(given, progress, weight):
    target = Target.of(5, *given)
    np.testing.assert_allclose(target.progress, progress)
    np.testing.assert_allclose(target.weight, weight)


def test_what_is_held_out_is_never_shown_and_a_wrong_task_is_never_the_right_one():
    tasks = [TASK, NEIGHBOUR, "put spoon in drawer", WORDINGS[0].text]
    texts = split_texts(tasks, {TASK: WORDINGS}, 0)
    assert sorted(each.kind for each in texts[TASK].held_out) == ["goal", "syntax", "words"]
    assert texts[TASK].neighbours == [NEIGHBOUR]
    rng = np.random.default_rng(0)
    shown = " ".join(ask(rng) for own in (TASK, NEIGHBOUR) for ask in [texts[own].right, texts[own].wrong] * 300)
    unseen = [each.text for own in (TASK, NEIGHBOUR) for each in texts[own].held_out if each.text not in tasks]
    assert [text for text in [*unseen, other_task(TASK)] if text.lower().rstrip(".") in shown.lower()] == []
    assert all(text in shown for text in texts[TASK].learned)
    wrong = {texts[TASK].wrong(rng) for _ in range(300)}
    assert len(wrong) > 100
    assert not any("spoon" in text or "drawer" in text for text in wrong)


@pytest.mark.parametrize(
    ("text", "placing"),
    [
        ("Pick up the orange circle and place it in the black container.", ("orange circle", "black container", True)),
        ("put the banana on the plate", ("banana", "plate", False)),
        ("Grab a Lego brick, then drop it into the bin!", ("lego brick", "bin", True)),
        ("Stack the red cube on top of the blue cube", ("red cube", "blue cube", False)),
        ("Take the pen out of the cup", None),
        ("Put the pen in the cup and close the lid", None),
        ("Take the sponge and rub it on the table", None),
        ("Put all cubes in the box", None),
        ("Put the cube from the plate in the box", None),
        ("Move the arm in a circle", None),
    ],
)
def test_a_task_is_reworded_as_a_placing_only_if_it_says_nothing_more(text, placing):
    assert read_placing(text) == (placing and Placing(*placing))


def test_right_and_wrong_tasks_share_their_sentences_so_that_only_the_nouns_tell_them_apart():
    texts, rng = split_texts([TASK], {}, 0)[TASK], np.random.default_rng(0)
    right, wrong = ({ask(rng) for _ in range(500)} for ask in (texts.right, texts.wrong))
    assert len(right) > 100
    assert all("spoon" in text.lower() and "drawer" in text.lower() for text in right)
    assert all(any("now holds the" in text for text in side) for side in (right, wrong))


def test_a_task_is_not_wrong_for_another_that_lists_it_as_a_wording():
    texts = split_texts([TASK, NEIGHBOUR], {TASK: [Wording("other", NEIGHBOUR)]}, 0)
    assert texts[TASK].neighbours == texts[NEIGHBOUR].neighbours == []


@pytest.mark.parametrize(("frames", "block"), [(1, 1), (2, 2), (21, 1), (21, 2)])
def test_the_right_answer_is_the_progress_of_the_last_frame_shown(frames, block):
    places, vlm = np.arange(frames), SimpleNamespace(frames_per_block=block)
    video = Video(TASK, places / 2, places, Reel(np.zeros((frames, 1, 1, 3))), places * 5, None, model=vlm)
    target, texts = Target(np.arange(101) / 100, np.ones(101)), split_texts([TASK], {}, 0)[TASK]
    examples = make_examples(video, target, texts, np.random.default_rng(0))
    for example in examples:
        for query, progress, group in zip(example.queries, example.progress, example.group, strict=True):
            last = query.order[(query.after[0] + 1) * block - 1]
            assert progress == pytest.approx(last / 20 if "spoon" in query.question.lower() else 0)
            peers = [each for each, own in zip(example.queries, example.group, strict=True) if own == group]
            assert len(peers) == 1 or {(each.after, each.answers) for each in peers} == {(query.after, ANSWERS)}
    orders = [np.array(example.queries[0].order) for example in examples]
    assert any(not order.any() for order in orders)
    assert frames < 3 or any(order[0] == 20 and order[-1] < block for order in orders)


def test_the_penalty_is_the_variance_within_one_videos_wordings():
    example = Example([], np.float32([0.5, 0.5, 1]), np.float32([1, 1, 0]), np.array([4, 4, 7]))
    margins = torch.tensor([1.0, -1, 9, 2, 2, 9])
    assert tuning_loss(margins, [example] * 2, 0) == pytest.approx(10 / 6)
    assert tuning_loss(margins, [example] * 2, 3) == pytest.approx(10 / 6 + 3 * 0.5)


def test_failures_are_held_out_too_and_a_copy_is_on_neither_side():
    clips = {index: SimpleNamespace(footage=SimpleNamespace(fingerprint=index % 27)) for index in range(28)}
    job = SimpleNamespace(chosen=clips, outcomes=SimpleNamespace(known=dict.fromkeys(range(20, 28), 0.0)))
    learned, held_out = split_episodes(job, 0)
    assert sorted(learned + held_out) == list(range(27))
    assert [sum(index < 20 for index in held_out), len(held_out)] == [6, 8]


def test_the_audit_keeps_failures_out_of_the_signal_check():
    def measured(real, wordings):
        rising = np.float32([-9, -4, 0, 4, 9])
        margins = {"real": real * rising, "frozen": np.full(5, -9), "reversed": -rising, "other_task": np.full(5, -9)}
        values = {column(name, "logp_true"): each for name, each in margins.items()}
        values |= {column(name, "logp_false"): np.zeros(5) for name in margins}
        return Measurement("", TASK, 5, np.arange(5), values, {"wording_scores": wordings})

    episodes = dict(enumerate([measured(1, [1, 1])] * 3 + [measured(1, [1, 0])] + [measured(-1, [0, 0])] * 4))
    targets = {index: Target.of(5, None, float(index < 4)) for index in episodes}
    audit, blind = (audit_of(episodes, targets, failed) for failed in (range(4, 8), ()))
    assert (audit.signal.verdict, audit.signal.episodes, blind.failure_score) == ("follows_task", 4, None)
    assert [audit.score, audit.other_task_score, audit.failure_score] == pytest.approx([5, 1, 1], abs=0.01)
    assert [audit.crossing_rate, audit.spread, audit.score_error] == pytest.approx([1 / 8, 2 / 8, 2 / 8])
    assert [has_helped(blind, audit), has_helped(audit, blind), has_helped(audit, audit)] == [True, False, False]
