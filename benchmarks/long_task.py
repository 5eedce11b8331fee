"""The compass loop on a long simulated task with look-alike frames. The model is scripted: this tests only the loop.

python -m benchmarks.long_task
"""

import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

import topawr
from topawr.assess.curves import progress_curves
from topawr.data.dataset import open_dataset
from topawr.rewards import topreward
from topawr.rewards.method import Extras, Video
from topawr.rewards.published import compass
from topawr.rewards.sampling import watch
from topawr.sim import camera
from topawr.sim.tasks import TASKS
from topawr.sim.truth import read_truth
from topawr.vlm.model import Form, Query, Reel, Vlm, ignore

OUT, BACK = "Move the red cube to the green mat.", "Move the red cube back to where it began."
TWICE, ONCE, UNRELATED = TASKS["shuttle_cube"].instruction, "Take the cube to the mat and return it.", "Fold the towel."
PLANS = {TWICE: (OUT, BACK) * 2, ONCE: (OUT, BACK), UNRELATED: ("Lift one edge.", "Lay it on the other.")}


class StepJudge(Vlm):
    """Sees only a prefix's last frame, and in it only how far the step that it is asked about has got.

    The two round trips look alike to it. Asked about the whole task, it says how far the present trip has got.
    Its margin is 8 nats a step, above 0 from 85% on, plus a clock and noise.
    """

    frames_per_block = 2

    def __init__(self) -> None:
        # The true progress of each frame of the reel in hand.
        self.truth = np.zeros(0)

    def max_frames(self, height: int, width: int) -> int:
        return 1000

    def shrink(self, frame: np.ndarray) -> np.ndarray:
        return frame

    def ask(self, reel: Reel, queries: Sequence[Query], advance=ignore) -> list[np.ndarray]:
        results = []
        for query in queries:
            blocks = np.array(query.blocks(2))
            trips = 2 * self.truth[np.array(query.order)[2 * blocks + 1]]
            trip = np.where(trips >= 2, 1, trips % 1)
            on_mat = 1 - np.abs(2 * trip - 1)
            asked = {OUT: on_mat, BACK: 1 - on_mat, TWICE: trip, ONCE: trip}
            done = next((value for text, value in asked.items() if text in query.question), 0 * trip)
            noise = np.random.default_rng(zlib.crc32(repr(query).encode())).normal(0, 0.15, len(blocks))
            margin = 8 * (done - 0.85) + 0.3 * np.log1p(blocks) + noise
            results.append(-np.logaddexp(0, np.stack([-margin, margin], axis=1)).astype(np.float32))
        return results

    def generate(self, reel: Reel, parts: Sequence[str | int], form: Form, attempt: int = 0) -> str:
        text = "".join(part for part in parts if isinstance(part, str))
        if form.labels == ("Change",):
            return "Change: " + text.partition("present step is: ")[2].partition("\n")[0]
        plan = next(steps for task, steps in PLANS.items() if task in text)
        return "\n".join(f"Step {number}: {step}" for number, step in enumerate(plan, 1))


def figures(root: Path) -> dict[str, float]:
    """Errors are mean absolute ones against true progress, in points of 100."""
    judge, truth, rows, alone = StepJudge(), read_truth(root), [], []
    for episode in open_dataset(str(root)).episodes:
        video = watch(episode.footage(camera.KEY), episode.task, judge)
        judge.truth = true = np.array(truth[episode.index]["progress"])[video.sampled]
        alone.append(topreward.measure(video, Extras(["frozen"])))
        row = {
            "a clock": _error(video.times / video.times[-1], true),
            "compass, given the subtasks": _error(_progress(replace(video, subtasks=PLANS[TWICE])), true),
            "compass, finding the steps": _error(_progress(video), true),
            "unrelated instruction: highest progress": 100 * _progress(replace(video, task=UNRELATED)).max(),
        }
        if truth[episode.index]["success"]:
            stop = int(np.argmax(true > 0.55))
            early = _progress(replace(video, order=video.order[:stop], times=video.times[:stop]))
            row["stopped after two steps of four: final progress"] = 100 * early[-1]
            once = _progress(replace(video, task=ONCE))
            row["two extra steps: lowest progress during them"] = 100 * once[stop:].min()
            row["two extra steps: highest progress before the second step"] = 100 * once[true < 0.25].max()
        rows.append(row)
    curves = zip(progress_curves(alone, "margin"), truth.values(), strict=True)
    errors = [[_error(x, np.array(known["progress"])) for x in (c.progress, c.earned)] for c, known in curves]
    means = {key: float(np.mean([row[key] for row in rows if key in row])) for key in max(rows, key=len)}
    return {"TOPReward alone": float(np.mean(errors, axis=0).min())} | means  # with its clock or without: the better


def _progress(video: Video) -> np.ndarray:
    return np.asarray(compass.estimate(video).progress)


def _error(progress: np.ndarray, true: np.ndarray) -> float:
    return float(100 * np.abs(progress - true).mean())


def main(episodes: int = 20, seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recorded = topawr.sim_record(
            "shuttle_cube", episodes, Path(scratch) / "shuttle", seed=seed, fps=10, scene="clean"
        )
        print(f"{episodes} scripted episodes, {recorded.successes} of them successes; a scripted model")
        for name, value in figures(recorded.root).items():
            print(f"{name}: {value:.1f}")


if __name__ == "__main__":
    typer.run(main)
