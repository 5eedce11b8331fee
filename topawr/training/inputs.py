"""Which of a dataset's features the policy sees, and in which order."""

import io
from collections.abc import Callable, Mapping, Sequence

from PIL import Image

from topawr.data import choose
from topawr.data.dataset import PLAIN_VIDEOS, Dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Demo
from topawr.data.images import Pictures, encoded_pictures
from topawr.data.video import Footage
from topawr.support.errors import TopawrError, unknown_choice


def choose_inputs(dataset: Dataset, wanted: list[str] | None) -> list[str]:
    if dataset.version == PLAIN_VIDEOS:
        raise TopawrError(
            f"{dataset.repo_id} is a folder of videos, with no joints or actions.", "Train on a LeRobot recording."
        )
    for key in (STATE, ACTION):
        if key not in dataset.features:
            raise TopawrError(
                f"{dataset.repo_id} has no '{key}' feature.", "LeRobot's policies need the joints as one vector."
            )
    if wanted is None:
        sight = choose.colour_cameras(dataset) or [key for key in dataset.features if key == ENVIRONMENT]
        return [STATE, *(sight or [choose.choose_camera(dataset, None)])]  # the last raises, with the remedy
    usable = [key for key in dataset.features if key.startswith("observation.")]
    names = {choose.short_name(key): key for key in usable} | {key: key for key in usable}
    for key in wanted:
        if key not in names:
            raise unknown_choice(f"input (dataset.inputs) of {dataset.repo_id}", key, usable)
    return list(dict.fromkeys([STATE, *(names[key] for key in wanted)]))


def require_no_depth(dataset: Dataset, demo: Demo, inputs: Sequence[str]) -> None:
    """Pictures reach the policy as bytes, in which every distance over 255 mm would be the same white."""
    depth = [key for key in inputs if _is_depth(dataset, key, demo.footage.get(key))]
    if depth:
        others = ",".join(key for key in inputs if key not in depth)
        raise TopawrError(
            f"{depth[0]} holds depth pictures. topawr trains and runs policies only on colour cameras.",
            f'Leave it out, with "dataset.inputs=[{others}]".',
        )


def _is_depth(dataset: Dataset, key: str, footage: Footage | None) -> bool:
    if footage is None:  # a picture may also be stored as rows of numbers
        return sum(length > 16 for length in dataset.features[key].get("shape") or ()) > 1
    if dataset.declares_depth(key):
        return True
    first = [int(footage.stamps[0])]
    if isinstance(footage, Pictures):
        (content,) = encoded_pictures(footage.root, footage.path, footage.column, first)
        return Image.open(io.BytesIO(content)).mode.startswith(("I", "F"))
    (frame,) = footage.frames(first)
    planes = frame.format.components
    return planes[0].bits > 8 and (len(planes) == 1 or "depth" in key.lower())


def in_trained_order(
    cameras: Sequence[str], rename_map: Mapping[str, str], trained: Mapping[str, str], must_be_sure: bool
) -> list[str]:
    """A trained policy tells its cameras apart only by their order, so each of ours takes the place of its like.

    `trained` has that policy's names for its cameras, in order, and what its own recording called them.
    """
    likenesses: list[Callable[[str, str], bool]] = [  # the surest first
        lambda camera, place: rename_map.get(camera) == place,
        lambda camera, place: camera == trained[place],
        lambda camera, place: camera == place,
        lambda camera, place: choose.is_on_the_arm(camera) == choose.is_on_the_arm(trained[place]),
        lambda camera, place: True,
    ]
    taken: dict[str, str] = {}
    unplaced, free = list(cameras), list(trained)
    for is_like in likenesses:
        pairs = [(camera, place) for camera in unplaced for place in free if is_like(camera, place)]
        for camera, place in pairs:
            if sum(camera == other or place == elsewhere for other, elsewhere in pairs) == 1:
                taken[place] = camera
                unplaced.remove(camera)
                free.remove(place)
    if must_be_sure and unplaced and free:
        pairing = ", ".join(f"{camera}: {place}" for camera, place in zip(unplaced, free, strict=False))
        raise TopawrError(
            f"The names do not tell which of {', '.join(unplaced)} is the trained policy's {free[0]}.",
            f'Say which is which. If this order is right, add "rename_map={{{pairing}}}".',
        )
    taken |= zip(free, unplaced, strict=False)
    return [*(taken[place] for place in trained if place in taken), *unplaced[len(free) :]]
