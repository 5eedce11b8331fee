"""How to label a round's rollouts, so that their progress is on the same scale as the demonstrations'."""

from pathlib import Path
from typing import Any

from topawr.assess.signal import signal_of
from topawr.labels import foreign
from topawr.labels.file import model_path, read_labels
from topawr.labels.measurement import FOREIGN
from topawr.labels.readings import READINGS
from topawr.rewards.fitted.storage import load_model


def same_reward(labels: Path) -> dict[str, Any] | None:
    """The arguments with which `relabel` measures other episodes as it did these. None if it cannot, or should not."""
    if not labels.is_file() or foreign.is_foreign(labels):
        return None
    held = read_labels(labels)
    settings, options = held.settings, held.settings.options
    if settings.reward == FOREIGN:
        return None
    task = settings.wordings[0] if settings.wordings else None
    shared = {"reward": settings.reward, "camera": settings.camera, "task": task}
    if settings.is_fitted:
        if not (file := model_path(labels, settings)).is_file():
            return None
        # To name a camera would leave out the others.
        sees_more = any(len(task.views.cameras) > 1 for task in load_model(file).models.values())
        return shared | {"model": labels} | ({"camera": None} if sees_more else {})
    if options.keys() - {"bits", "reuse_still", "frames"} or signal_of(held).verdict == "clock":
        return None
    sampling = {"fps": settings.sample_fps} if settings.sample_fps else {}
    reading = {"progress": held.progress_from} if held.progress_from in READINGS else {}
    flags = {key: options[key] for key in ("bits", "reuse_still") if key in options}
    return shared | sampling | reading | flags | {"model": settings.model, "frame_size": settings.frame_size}
