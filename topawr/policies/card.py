"""What evaluation has to know about a policy's demonstrations, and LeRobot does not store.

It travels with the checkpoint as `topawr.json`, which LeRobot ignores.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from topawr.data.dataset import AREAS, SCENES, Dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Demo, feature_names, load_demos
from topawr.data.provenance import Calibrated, read_provenance
from topawr.data.so_arm import (
    JOINTS,
    ROLL,
    UNITS,
    Joints,
    Units,
    as_keys,
    evident_units,
    joints_for,
    may_be_radians,
    places,
    stated_keys,
)
from topawr.labels.file import label_path
from topawr.policies.demonstrated import Demonstrated
from topawr.policies.validation import Count, Number, Positive, one_of, stored, validated
from topawr.support.arrays import Spans
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import read_versioned, write_json

FORMAT_VERSION = 2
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
    # The demonstrations' usual first state, and the top speed of each number of the action in units a second.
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
    # The states and the actions in which a hand was lowest. The card of format 1 lacks this and what follows.
    lowest_poses: dict[str, list[Vector]] = field(default_factory=dict)
    # The wrists that pass from +180° to −180°. Their `action_range` goes on beyond that.
    wrapping: list[str] = field(default_factory=list)
    # How many episodes its dataset had, used or not. Those that come after them are new.
    total_episodes: int = 0
    # The height and width of each of `views`. An upload leaves the pictures out.
    camera_sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The episodes of `root` that it learned from, and those of other demonstrations by their folders. None: unknown.
    episodes: list[Count] | None = None
    extra_episodes: dict[str, list[Count]] = field(default_factory=dict)
    # The episodes of `root` that were kept for validation.
    held_out: list[Count] = field(default_factory=list)
    # Each arm's calibration when its demonstrations were recorded, if `topawr record` noted it.
    calibrations: list[Calibrated] = field(default_factory=list)

    def __post_init__(self) -> None:
        states = [self.first_frame.get(STATE, self.start_pose), *self.lowest_poses.get(STATE, ())]
        actions = [self.first_frame.get(ACTION, self.top_speed), *self.lowest_poses.get(ACTION, ())]
        for vectors in ([self.start_pose, *states], [self.top_speed, *actions, *(self.action_range or ())]):
            if len(set(map(len, vectors))) > 1:
                raise ValueError("start_pose, top_speed, first_frame, action_range and lowest_poses differ in length")
        if self.lowest_poses and not (self.lowest_poses.get(STATE) and self.lowest_poses.get(ACTION)):
            raise ValueError("lowest_poses needs a state and an action")
        if self.calibrations and len(self.calibrations) != len(self.joints.sides):
            raise ValueError("calibrations needs one for each arm")
        if self.wrapping and not (self.action_range and set(self.wrapping) <= set(self.joints.names)):
            raise ValueError("wrapping needs the names of joints, and action_range")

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
            keys = as_keys(names)
            # By the action's names if it shares them, or else in order.
            if stated and places(keys, wanted) is None:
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
        if keys and places(as_keys(self.joint_names), keys) is not None:
            if keys != as_keys(self.joint_names):
                raise TopawrError(
                    f"`joints` contradicts the names in {self.repo_id} itself: {', '.join(self.joint_names)}.",
                    "Leave it out. If those names are wrong, correct them in a copy's meta/info.json.",
                )
            is_news = keys != self.joint_names or places(self.state_names, keys) is None
            keys = keys if is_news else None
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
    cameras: Sequence[str] = (),
) -> Card:
    """`pieces` has the frames of each demo that the policy learns from. None: all of them.

    `cameras` are for demos that were loaded without their videos.
    """
    shown, noted = Demonstrated.of(dataset, demos, pieces), read_provenance(dataset.root)
    if noted and units not in (None, noted.units):
        raise TopawrError(f"{dataset.repo_id} was recorded in {noted.units}, not {units}.", "Leave the units out.")
    units = noted.units if noted else units
    example, frame = shown.example
    if cameras and (filmed := load_demos(dataset, [example.episode], [STATE, ACTION, *cameras])[0]):
        example = filmed[0]
    views = {camera: footage.read([frame])[0] for camera, footage in example.footage.items()}
    card = Card(
        task=Counter(shown.demos[place].episode.task for place in shown.whole).most_common(1)[0][0],
        rubric=list(rubric),
        fps=dataset.fps,
        joint_names=feature_names(dataset, ACTION),
        units=None,
        seconds=shown.length / dataset.fps,
        simulated=dataset.simulated,
        repo_id=dataset.repo_id,
        root=str(dataset.root.resolve()),
        views=views,
        camera_sizes={camera: (view.shape[0], view.shape[1]) for camera, view in views.items()},
        scene=dataset.scene,
        area=dataset.area,
        total_episodes=len(dataset.episodes),
        calibrations=noted.calibrations if noted else [],
        input_names=input_names(dataset),
        first_frame={key: example.columns[key][frame].tolist() for key in (STATE, ACTION)},
        **_motion(shown, dataset.fps),
    ).stating(units, stated_joints)
    if (order := card.joint_places()[0]) is None:
        return card
    evident = "degrees" if dataset.simulated else evident_units(np.concatenate(shown.series[STATE])[:, order])
    evident = noted.units if noted else evident
    if units and evident and units != evident:
        raise TopawrError(
            f"{dataset.repo_id} cannot be in {'-100..100' if units == 'range' else units}: it is simulated, or has "
            "joint values beyond 100.",
            "State degrees, or leave the units out.",
        )
    return with_arm_facts(card.stating(evident, None), shown)


def with_arm_facts(card: Card, shown: Demonstrated) -> Card:
    """Adds what can be told only once the numbers are known to be an SO arm's joints."""
    state, action = card.joint_places()
    if state is None or action is None:
        return card
    wrapping = []
    for roll in range(ROLL, len(card.joints), len(JOINTS)):
        if unwrapped := shown.unwrapped({STATE: int(state[roll]), ACTION: int(action[roll])}, card.units):
            wrapping.append(card.joints.names[roll])
            shown, card = unwrapped, replace(card, **_motion(unwrapped, card.fps))
    lowest = {key: shown.lowest_poses(key, order, card.units) for key, order in ((STATE, state), (ACTION, action))}
    return replace(card, lowest_poses=lowest, wrapping=wrapping)


def _motion(shown: Demonstrated, fps: float) -> dict[str, Any]:
    found = {"start_pose": shown.start_pose, "top_speed": shown.top_step * fps, "action_range": shown.action_range}
    return {name: values.tolist() for name, values in found.items()}


def input_names(dataset: Dataset) -> dict[str, list[str]]:
    keys = [key for key in (STATE, ENVIRONMENT) if key in dataset.features]
    return {key: feature_names(dataset, key) for key in keys}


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
