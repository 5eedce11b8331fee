"""What evaluation has to know about a policy's demonstrations, and LeRobot does not store.

It travels with the checkpoint as `topawr.json`, which LeRobot ignores.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from topawr.data.dataset import AREAS, SCENES, Dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Demo, feature_names
from topawr.data.so_arm import UNITS, Joints, Units, evident_units, joints_for, may_be_radians, places, stated_keys
from topawr.labels.file import label_path
from topawr.policies.validation import Number, Positive, one_of, stored, validated
from topawr.support.arrays import Spans
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import read_versioned, write_json

FORMAT_VERSION = 1
CARD_FILE = "topawr.json"

# One number for each joint.
Vector = Annotated[list[Number], Field(min_length=1)]


@stored
@dataclass(frozen=True)
class Card:
    task: str
    # The stages short of success, in order.
    rubric: list[str]
    fps: Positive
    # Of the action.
    joint_names: list[str]
    # None until the values show them or the user states them.
    units: Units | None
    # The demonstrations' median first state, and the top speed of each number of the action in units a second.
    start_pose: Vector
    top_speed: Vector
    # The median demonstration's length.
    seconds: Positive
    simulated: StrictBool
    repo_id: str
    root: str
    # The label file, if the policy was weighted.
    labels: str | None = None
    # A demonstration's first frame for each camera, to check the rig against.
    views: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    # Where a simulated policy takes its trials: the scene of its demonstrations.
    scene: Annotated[str, one_of(SCENES)] = "clean"
    # The names of the numbers in each input. The first release's cards lack this and all that follows.
    input_names: dict[str, list[str]] = field(default_factory=dict)
    # For a recording without LeRobot's names: which of the arm's joints the user says each number of the action is.
    stated_joints: list[str] | None = None
    # The state and the action that go with `views`.
    first_frame: dict[str, Vector] = field(default_factory=dict)
    # The lowest and the highest demonstrated action.
    action_range: Annotated[list[Vector], Field(min_length=2, max_length=2)] | None = None
    # Where the objects start in a simulated policy's trials: as in its demonstrations.
    area: Annotated[str, one_of(AREAS)] = "usual"

    def __post_init__(self) -> None:
        states = [self.first_frame.get(STATE, self.start_pose), self.start_pose]
        actions = [self.first_frame.get(ACTION, self.top_speed), self.top_speed, *(self.action_range or ())]
        if any(len(set(map(len, vectors))) > 1 for vectors in (states, actions)):
            raise ValueError("start_pose, top_speed, first_frame and action_range do not fit each other")

    @property
    def state_names(self) -> list[str]:
        return self.input_names.get(STATE, self.joint_names)

    @property
    def joints(self) -> Joints:
        """One arm's or two arms'. It is neither if `joint_places` does not find them."""
        return joints_for(len(self.top_speed))

    def joint_places(self) -> tuple[NDArray[np.intp] | None, NDArray[np.intp] | None]:
        """Where `joints` are in the state and in the action. None for one that holds other numbers."""
        stated = stated_keys(self.stated_joints) if self.stated_joints else []
        meaning = dict(zip(self.joint_names, stated, strict=False))
        wanted, found = self.joints.keys, []
        for names, size in ((self.state_names, len(self.start_pose)), (self.joint_names, len(self.top_speed))):
            keys = names
            # By the action's names if it shares them, or else in order.
            if stated and places(names, wanted) is None:
                keys = stated if places(names, self.joint_names) is None else [meaning.get(n, n) for n in names]
            found.append(places(keys or stated, wanted) if size == len(wanted) else None)
        return found[0], found[1]

    def stating(self, units: str | None, stated_joints: Sequence[str] | None) -> "Card":
        """With what the user has said about the recording, unless the recording contradicts it."""
        if units not in (None, *UNITS):
            raise unknown_choice("units", units, UNITS)
        if units == "radians" and not may_be_radians(self.action_range or self.start_pose):
            raise TopawrError(
                f"{self.repo_id} cannot be in radians: it has values beyond 2π.", "State degrees or range."
            )
        keys = stated_keys(stated_joints) if stated_joints is not None else None
        if keys and len(self.top_speed) != len(keys):
            cause = f"{self.repo_id} has {len(self.top_speed)} joints, not {joints_for(len(keys)).count}."
            raise TopawrError(cause, "List every joint of its action in `joints`, or leave that out.")
        if keys and places(self.joint_names, keys) is not None:
            if keys != self.joint_names:
                raise TopawrError(
                    f"`joints` contradicts the names in {self.repo_id} itself: {', '.join(self.joint_names)}.",
                    "Leave it out. If those names are wrong, correct them in a copy's meta/info.json.",
                )
            keys = keys if places(self.state_names, keys) is None else None  # or it says nothing new
        return replace(self, units=units or self.units, stated_joints=keys or self.stated_joints)

    def recorded_names(self) -> dict[str, list[str]]:
        """For an SO arm's rollouts: the demonstrations' own, so that both can be trained on together."""
        named = {STATE: self.state_names, ACTION: self.joint_names}
        return {key: names or self.stated_joints or self.joints.keys for key, names in named.items()}

    def label_files(self) -> list[Path]:
        """Those that the policy was weighted by come first, and then the others of its demonstrations."""
        beside = sorted(label_path(Path(self.root)).parent.glob("*.parquet"))
        return [Path(self.labels), *beside] if self.labels else beside

    def save(self, folder: Path) -> None:
        content = {key: value for key, value in asdict(self).items() if key != "views"}
        for camera, view in self.views.items():
            _view_file(folder, camera).write_bytes(cv2.imencode(".png", view[..., ::-1])[1].tobytes())
        write_json(folder / CARD_FILE, {"format_version": FORMAT_VERSION, **content, "views": list(self.views)})


def describe(
    dataset: Dataset,
    demos: Sequence[Demo],
    rubric: Sequence[str] = (),
    units: str | None = None,
    stated_joints: Sequence[str] | None = None,
    pieces: Sequence[Sequence[Spans]] | None = None,
) -> Card:
    """`pieces` has the frames of each demo that the policy learns from. None: all of them."""
    demos = list(compress(demos, pieces)) if pieces else demos
    actions = np.concatenate([demo.columns[ACTION] for demo in demos])
    steps = np.concatenate([np.abs(np.diff(demo.columns[ACTION], axis=0)) for demo in demos])
    card = Card(
        task=Counter(demo.episode.task for demo in demos).most_common(1)[0][0],
        rubric=list(rubric),
        fps=dataset.fps,
        joint_names=[str(name) for name in feature_names(dataset, ACTION)],
        units=None,
        start_pose=np.median([demo.columns[STATE][0] for demo in demos], axis=0).tolist(),
        # Not the maximum: one dropped frame or encoder glitch would set it.
        top_speed=(np.quantile(steps, 0.999, axis=0) * dataset.fps).tolist(),
        seconds=float(np.median([demo.episode.length for demo in demos])) / dataset.fps,
        simulated=dataset.simulated,
        repo_id=dataset.repo_id,
        root=str(dataset.root.resolve()),
        views={camera: footage.read([0])[0] for camera, footage in demos[0].footage.items()},
        scene=dataset.scene,
        area=dataset.area,
        input_names=input_names(dataset),
        first_frame={key: demos[0].columns[key][0].tolist() for key in (STATE, ACTION)},
        action_range=[actions.min(axis=0).tolist(), actions.max(axis=0).tolist()],
    ).stating(units, stated_joints)
    if (order := card.joint_places()[0]) is None:
        return card
    states = np.concatenate([demo.columns[STATE] for demo in demos])[:, order]
    evident = "degrees" if dataset.simulated else evident_units(states)
    if units and evident and units != evident:
        raise TopawrError(
            f"{dataset.repo_id} cannot be in {'-100..100' if units == 'range' else units}: it is simulated, or has "
            "joint values beyond 100.",
            "State degrees, or leave the units out.",
        )
    return card.stating(evident, None)


def input_names(dataset: Dataset) -> dict[str, list[str]]:
    keys = [key for key in (STATE, ENVIRONMENT) if key in dataset.features]
    return {key: [str(name) for name in feature_names(dataset, key)] for key in keys}


def read_card(folder: Path) -> Card | None:
    def build(content: dict[str, Any]) -> Card:
        # Not imread, which on Windows fails on a path that is not ASCII.
        files = {camera: _view_file(folder, camera) for camera in content.pop("views")}
        contents = {camera: np.fromfile(file, np.uint8) for camera, file in files.items() if file.is_file()}
        pictures = {camera: cv2.imdecode(x, cv2.IMREAD_COLOR) for camera, x in contents.items() if x.size}
        views = {camera: x[..., ::-1].astype(np.uint8) for camera, x in pictures.items() if x is not None}
        return validated(Card, content | {"views": views})

    remedy = "Correct it, or delete it and give --dataset so that it is made again."
    return read_versioned(folder / CARD_FILE, FORMAT_VERSION, build, remedy)


def _view_file(folder: Path, camera: str) -> Path:
    return folder / re.sub(r"[/\\]", "_", f"topawr.{camera}.png")
