"""`topawr train`: a LeRobot policy from weighted demonstrations."""

import json
import re
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.assess.weighting.methods import PRUNE
from topawr.commands.next_trials import trial_command
from topawr.commands.offline import OfflineResult, rank_checkpoints
from topawr.data.choose import Skipped, skipped_lines
from topawr.policies.card import describe
from topawr.policies.checkpoint import saved_steps
from topawr.support import workspace
from topawr.support.console import duration, note, quiet, warn, without_repeats
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import claimed, require_empty, shown
from topawr.support.result import Result
from topawr.training.announcing import announce_data, announce_removals
from topawr.training.data import for_plain_cloning, gather, require_progress
from topawr.training.recipe import RECIPE_FILE, Recipe
from topawr.training.record import gather_again
from topawr.training.request import read_request
from topawr.training.resolve import before_gathering, recipes_of_runs

if TYPE_CHECKING:
    from topawr.training.run import Run

_LEAST_STEPS_TO_CHECK = 200


@dataclass(frozen=True)
class TrainResult(Result):
    output_dir: Path
    # The folder that stock LeRobot loads.
    checkpoint: Path
    repo_id: str
    # The recipe's run, then its behaviour-cloning baseline if one was asked for.
    runs: list["Run"]
    skipped: list[Skipped]
    seconds: float
    next_command: str
    # The policy's address on the Hub, if an upload was asked for.
    pushed_to: str | None = None
    # How its checkpoints do on recorded frames. None for a run that was too short to be meant for a robot.
    offline: OfflineResult | None = None

    def summary(self) -> str:
        lines = []
        for run in self.runs:
            losses = {"loss": run.loss, "validation loss": run.validation_loss}
            figures = "".join(f", {name} {value:.4f}" for name, value in losses.items() if value is not None)
            lines.append(f"Trained {run.policy} with {run.method} weights for {run.steps} steps{figures}.")
            lines.append(f"  Checkpoint: {shown(run.checkpoint)}")
        if self.offline:
            best = self.offline.scores[0]
            remarks = [f"The best on held-out episodes: {best.policy}."] if self.offline.held_out else []
            remarks += best.faults()
            lines += [f"  {' '.join(remarks)}"] if remarks else []
        if not self.next_command.startswith(("topawr eval", "topawr doctor")):
            lines.append("`topawr eval` will refuse this policy as it is. The warning above has the remedy.")
        uploaded = f" Uploaded to {self.pushed_to}" if self.pushed_to else ""
        lines += [*skipped_lines(self.skipped), f"Took {duration(self.seconds)}.{uploaded}"]
        return "\n".join([*lines, f"Next: {self.next_command}"])


def train(
    recipe: str | Path | None = None, *overrides: str, resume: str | Path | None = None, **values: object
) -> TrainResult:
    """Train a recipe (a name or a file), or `resume` the run in a folder. Without either, LeRobot's defaults apply.

    Settings are strings as on the command line, ours or those of `lerobot-train`, or keywords:
    `train("awr_pick_cube", "policy.type=diffusion", steps=500, dataset={"repo_id": "user/dataset"})`.
    """
    started = time.monotonic()
    if isinstance(recipe, str) and re.match(r"--|[\w.]+=", recipe) and not Path(recipe).exists():
        overrides = (recipe, *overrides)
        recipe = None
    request = read_request(recipe, [*overrides, *as_settings(values)], resume)
    options, pushes = request.recipe, request.recipe.policy.get("push_to_hub")
    if options.baseline and options.weighting.method == "uniform":
        raise TopawrError("weighting.method=uniform is the baseline itself.", "Leave out baseline=true.")
    given = request.resume or options.output_dir
    folder = Path(given).expanduser() if given else workspace.OUTPUTS / "train" / request.name
    if given and not request.resume:
        require_empty(folder, "output_dir= (or continue it with resume=)")

    from accelerate.utils import broadcast_object_list  # seconds of imports, after the quick checks

    from topawr.training.publish import require_upload, upload
    from topawr.training.run import train_run
    from topawr.training.runtime import make_accelerator

    accelerator = make_accelerator(options, request.resume)
    with ExitStack() as held, quiet(not accelerator.is_main_process), without_repeats():
        if pushes:
            require_upload(options)
        elif options.policy.get("repo_id") and pushes is None:
            note(f"Nothing will be uploaded to {options.policy['repo_id']}. For that, add --policy.push_to_hub=true.")
        if accelerator.is_main_process:
            folder = held.enter_context(claimed(folder, bool(given), "output_dir="))
        (folder,) = broadcast_object_list([folder])
        held.enter_context(_saying_how_to_resume(folder, bool(pushes)))
        with accelerator.main_process_first():  # one process downloads
            options = options if request.resume else before_gathering(options, request.labels_are_optional)
            begun, weighted = saved_steps(folder), options.weighting.method != "uniform"
            sources, inputs = gather_again(folder, options) if begun else gather(options.dataset, labelled=weighted)
        announce_data(sources, options)
        main, data = sources[0], options.dataset
        trials = trial_command(
            main.dataset, main.demos[0], describe(main.dataset, main.demos, (), data.units, data.joints)
        )
        skipped = [skip for source in sources for skip in source.skipped]
        if begun:
            note("A resumed run keeps the weights that it began with. New marks and labels count in a new run.")
            if options.baseline and not saved_steps(folder / "baseline"):
                sources = for_plain_cloning(sources, options.dataset, inputs)
        else:
            prunes = options.weighting.method == PRUNE
            require_progress(sources, prunes, allow_clock=options.allow_clock or bool(request.resume))
            skipped += announce_removals(sources, options.weighting)
        runs = [
            train_run(resolved, sources, inputs, accelerator, request.takes_over)
            for resolved in recipes_of_runs(options, folder, sources, inputs)
        ]
    dataset = sources[0].dataset
    if accelerator.is_main_process:
        for run in reversed(runs):  # the weighted policy is the latest, and so eval's default
            workspace.remember("policy", run.output_dir, dataset.repo_id, dataset.root, dataset.simulated)
    address = upload(runs[0], options, sources) if pushes and accelerator.is_main_process else None
    offline = _offline(runs[0], options) if accelerator.is_main_process else None
    to_try = [shown(run.output_dir) for run in runs]
    if offline and offline.held_out and offline.ranking[0] != shown(saved_steps(runs[0].output_dir)[-1]):
        to_try[0] = offline.ranking[0]
    policies = [word for policy in to_try for word in ("--policy", policy)]
    words = ["topawr", *trials, *policies] if trials else ["topawr", "report", shown(folder)]
    seconds = time.monotonic() - started
    command = shlex.join(words)
    return TrainResult(folder, runs[0].checkpoint, dataset.repo_id, runs, skipped, seconds, command, address, offline)


def _offline(run: "Run", recipe: Recipe) -> OfflineResult | None:
    """The policy is saved by now, so nothing that goes wrong here is a fault of the training."""
    if run.steps < _LEAST_STEPS_TO_CHECK:
        return None
    try:
        with quiet():
            return rank_checkpoints(run.output_dir, recipe.device)
    except (TopawrError, RuntimeError, MemoryError) as error:
        warn(f"The checkpoints could not be tried on recorded frames: {first_line(error)}.")
        return None


def as_settings(values: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Mapping) and key != "rename_map":  # whose keys have dots
            yield from as_settings(value, f"{prefix}{key}.")
        elif key == "config_path":
            yield f"{key}={value}"
        else:
            yield f"{prefix}{key}={json.dumps(value, default=str, ensure_ascii=False)}"


@contextmanager
def _saying_how_to_resume(folder: Path, pushes: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if (folder / RECIPE_FILE).is_file():
            words = ["topawr", "train", f"resume={shown(folder)}", *(["policy.push_to_hub=true"] if pushes else [])]
            note(f"Stopped. To go on from the last checkpoint: {shlex.join(words)}")
        raise
