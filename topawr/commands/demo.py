"""`topawr demo`: the whole loop in the simulator, with no GPU, arm or account."""

import time
from dataclasses import dataclass
from pathlib import Path

from topawr.commands.eval_result import EvalResult
from topawr.commands.evaluate import evaluate, require_trials
from topawr.commands.relabel import RelabelResult, relabel
from topawr.commands.report import report
from topawr.commands.sim import RecordResult, sim_record
from topawr.commands.train import TrainResult, train
from topawr.support import workspace
from topawr.support.console import duration, note
from topawr.support.files import require_empty, shown
from topawr.support.result import Result

# Enough for the signal check. A VLM on a CPU would take half an hour for all 50.
_VLM_EPISODES = 5


@dataclass(frozen=True)
class DemoResult(Result):
    output_dir: Path
    recording: RecordResult
    # None, unless a `model` was given.
    vlm_labels: RelabelResult | None
    # An older name for `labels`.
    graph_labels: RelabelResult
    training: TrainResult
    # 10 trials each, as one would run on an arm, and then many more at other starting positions.
    evaluation: EvalResult
    long_evaluation: EvalResult
    seconds: float
    report: Path
    # The fitted reward's, which training used.
    labels: RelabelResult

    def summary(self) -> str:
        lines = ["Simulated, with scripted demonstrations. The policies see only the cameras and the joints."]
        lines.append(f"The weights come from the fitted reward. Its signal check: {self.labels.signal.verdict}.")
        if self.vlm_labels:
            lines[-1] += f" {self.vlm_labels.model} gave no weights. Its check: {self.vlm_labels.signal.verdict}."
        for result in (self.evaluation, self.long_evaluation):
            weighted, plain = result.policies
            lines.append(
                f"{weighted.trials} trials: weighted {weighted.successes}, behaviour cloning {plain.successes}."
            )
            lines.append(f"  {result.comparisons[0].summary()}")
        lines.append(f"Took {duration(self.seconds)}. Everything is in {shown(self.output_dir)}")
        return "\n".join([*lines, f"Next: open {self.report.resolve().as_uri()}"])


def demo(
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    episodes: int = 50,
    steps: int | None = None,
    trials: int = 100,
) -> DemoResult:
    """Record flawed demonstrations, label them, train with and without weights, and compare the two.

    With a `model`, that VLM also scores a few episodes, and its signal is checked.
    """
    started = time.monotonic()
    require_trials(trials)
    folder = Path(out).expanduser() if out else workspace.new_folder("demo", "run")
    require_empty(folder, "--out")

    note("1/4  A scripted operator records demonstrations, with mistakes.", "bold")
    recording = sim_record("pick_cube", episodes, folder / "dataset")

    note("2/4  The fitted reward learns the task from the joints and both cameras, and labels every frame.", "bold")
    by_vlm = _vlm_labels(recording, model) if model else None
    labels = relabel(recording.root, reward="fitted")
    note(labels.signal.summary())

    note("3/4  A policy is trained twice: with those weights, and as plain behaviour cloning.", "bold")
    data = {"repo_id": recording.root, "labels": labels.path}
    settings = [f"steps={steps}"] if steps else []
    training = train("awr_sim_fast", *settings, dataset=data, baseline=True, output_dir=folder / "weighted")

    note("4/4  Both take the same trials.", "bold")
    policies = [run.output_dir for run in training.runs]
    short = evaluate("sim", min(10, trials), policies, out=folder / "eval")
    long = evaluate("sim", trials, policies, out=folder / "eval-long", seed=1, record=False)
    parts = [made.path for made in (labels, by_vlm) if made] + [made.output_dir for made in (training, short, long)]
    page = report(*parts, out=folder / "report.html").path
    seconds = time.monotonic() - started
    return DemoResult(folder, recording, by_vlm, labels, training, short, long, seconds, page, labels)


def _vlm_labels(recording: RecordResult, model: str | Path) -> RelabelResult:
    count = min(recording.episodes, _VLM_EPISODES)
    note(f"First, a video VLM scores {count} episodes (TOPReward), and its signal is checked.", "bold")
    labels = relabel(recording.root, reward="topreward", model=model, episodes=range(count), name="topreward")
    note(labels.signal.summary())
    return labels
