"""Tells the user what a run learns from, what it leaves out, and how it weights the rest."""

import re
from collections.abc import Sequence

from topawr.assess.assessment import assess_together
from topawr.assess.flaws.faults import CAMERA
from topawr.assess.removals import removal_lines, removals, removals_in_brief
from topawr.assess.weighting.methods import NEARLY_EQUAL, Weighting
from topawr.data.choose import Skipped, skipped_lines
from topawr.labels.file import PREVIEW_HORIZON
from topawr.labels.findings import CAMERA_FAULTS
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.training.data import DataSource
from topawr.training.recipe import Recipe

_FILLERS = {"the", "and", "put", "into", "onto", "place", "one", "other"}
_WHY_EQUAL = {
    "prune": " The labels show few pauses, mistakes or failures. To do better, add episodes with `topawr record`.",
    "awr": " The labels show no progress above their noise, or the same progress everywhere.",
}


def announce_data(sources: list[DataSource], recipe: Recipe) -> None:
    for source in sources:
        frames = sum(demo.episode.length for demo in source.demos)
        dataset = source.dataset
        note(f"Dataset: {dataset.repo_id}, {len(source.demos)} episodes, {frames} frames at {dataset.fps:g} Hz")
        for line in skipped_lines(source.skipped):
            warn(line)
    tasks = list(dict.fromkeys(demo.episode.task for demo in sources[0].demos))
    note(f"Task: {tasks[0]}" + (f" (and {len(tasks) - 1} more)" if len(tasks) > 1 else ""))
    if recipe.rubric:  # as it was read: a comma or a # can split or cut a stage
        note(
            "Rubric (the stages by which trials are scored): "
            + "  ".join(f"({number}) {stage}" for number, stage in enumerate(recipe.rubric, 1))
        )
    if recipe.task and not any(_same_task(recipe.task, task) for task in tasks):
        warn(f"The recipe was written for another task ('{recipe.task}'). Its rubric may not fit: set rubric=[...].")


def _same_task(ours: str, theirs: str) -> bool:
    """Wordings vary, so most of our words that carry meaning are enough."""
    words = set(re.findall(r"\w{3,}", ours.lower())) - _FILLERS
    return not words or 2 * sum(word in theirs.lower() for word in words) > len(words)


def announce_weights(options: Weighting, horizon: int, sample_size: float) -> None:
    note(
        f"Weighting: {options.method}, for chunks of {horizon} frames. Training concentrates on about "
        f"{sample_size:.0%} of the frames (the effective sample size)."
    )
    if options.target_ess and abs(sample_size - options.target_ess) > 0.05:
        warn(f"These labels cannot give an effective sample size of {options.target_ess}.")
    elif options.method != "uniform" and sample_size >= NEARLY_EQUAL:
        why = _WHY_EQUAL.get(options.method, "")
        warn(f"The weights are nearly equal, so there is little to gain over plain behaviour cloning.{why}")


def announce_removals(sources: Sequence[DataSource], weighting: Weighting) -> list[Skipped]:
    """Returns the episodes that a fault of the recording has cost."""
    assessments = assess_together([source.facts for source in sources], weighting, PREVIEW_HORIZON)
    skipped = []
    for source, assessment in zip(sources, assessments, strict=True):
        episodes, name = assessment.episodes, source.dataset.repo_id
        reasons = {index: episode.reasons for index, episode in episodes.items()}
        removed = removals(reasons, source.dataset.fps)
        if source is sources[0] and not any(episode.pieces for episode in episodes.values()):
            remedy = "Mark the episodes that are good in `topawr review`. dataset.marks=false ignores your marks."
            raise TopawrError(f"Your marks and its flaws leave nothing of {name}. {removals_in_brief(removed)}", remedy)
        if removed:
            note("\n".join([f"Training leaves out, of {name}:", *removal_lines(removed)]))
        if any(CAMERA.reason in episode.doubts for episode in episodes.values()):
            has_others = len(source.dataset.cameras) > 1
            remedy = "Leave it out of dataset.inputs." if has_others else "Check the camera, and record again."
            warn(f"A camera is faulty in nearly all frames. They stay, since nothing else would be left. {remedy}")
        for index, episode in episodes.items():
            if not episode.pieces and CAMERA.reason in episode.reasons:
                fault = next(finding for finding in episode.removing if finding.kind in CAMERA_FAULTS)
                skipped.append(Skipped(index, f"{fault.text} To train on it anyway, mark it good in `topawr review`."))
    return skipped
