"""Tells the user what a run leaves out, and how it weights the rest."""

from collections.abc import Sequence

from topawr.assess.assessment import assess_together
from topawr.assess.flaws.faults import CAMERA
from topawr.assess.removals import removal_lines, removals
from topawr.assess.weighting.methods import NEARLY_EQUAL, Weighting
from topawr.data.choose import Skipped
from topawr.labels.file import PREVIEW_HORIZON
from topawr.labels.findings import CAMERA_FAULTS
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.training.data import Source

_WHY_EQUAL = {
    "prune": " The labels show few pauses, mistakes or failures. For a better policy, record more episodes.",
    "awr": " The labels show no progress above their noise, or the same progress everywhere.",
}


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


def announce_removals(sources: Sequence[Source], weighting: Weighting) -> list[Skipped]:
    """Returns the episodes that a fault of the recording has cost."""
    assessments = assess_together([source.facts for source in sources], weighting, PREVIEW_HORIZON)
    skipped = []
    for source, assessment in zip(sources, assessments, strict=True):
        episodes, name = assessment.episodes, source.dataset.repo_id
        lines = removal_lines(removals({index: each.reasons for index, each in episodes.items()}, source.dataset.fps))
        if source is sources[0] and not any(each.pieces for each in episodes.values()):
            remedy = "Remove some marks with `topawr mark --clear`, or set dataset.marks=false."
            raise TopawrError("\n".join([f"Your marks and its flaws leave nothing of {name}.", *lines]), remedy)
        if lines:
            note("\n".join([f"Training leaves out, of {name}:", *lines]))
        if any(CAMERA.reason in each.doubts for each in episodes.values()):
            warn("A camera is faulty nearly all the time, so no frame goes for it. Leave it out of dataset.inputs.")
        for index, each in episodes.items():
            if not each.pieces and CAMERA.reason in each.reasons:
                fault = next(finding for finding in each.removing if finding.kind in CAMERA_FAULTS)
                skipped.append(Skipped(index, f"{fault.text} To train on it anyway, mark it good."))
    return skipped
