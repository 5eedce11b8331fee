"""Finds the policies to evaluate, and what is known about their demonstrations."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from topawr.data import choose
from topawr.data import so_arm as joints
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE, feature_names, load_demos
from topawr.data.profile import DatasetProfile, dataset_profile
from topawr.policies.card import Card, describe, input_names, read_card, with_arm_facts
from topawr.policies.checkpoint import checkpoint_folder, recorded_keys
from topawr.policies.demonstrated import Demonstrated
from topawr.policies.fetching import on_this_disk
from topawr.support import workspace
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import shown


@dataclass(frozen=True)
class Entrant:
    # As the user gave it.
    name: str
    folder: Path
    card: Card
    # The height and width of each camera that it reads, and the size of each other input.
    cameras: dict[str, tuple[int, int]]
    vectors: dict[str, int]
    action_size: int

    def with_statements(self, units: str | None, stated_joints: Sequence[str] | None = None) -> "Entrant":
        """What the user states is saved with the checkpoint, so it is asked for only once."""
        if units in joints.UNITS and self.card.units not in (None, units):
            raise TopawrError(
                f"{self.name} is known to be in {self.card.units}, not {units}.",
                f"Leave the units out. If that is wrong, correct it in {self.folder}/topawr.json.",
            )
        card = self.card.stating(units, stated_joints)
        if card != self.card:
            _save(card, self.folder)
        return replace(self, card=card)


def load_entrant(path: Path, dataset: str | None = None) -> Entrant:
    folder = checkpoint_folder(on_this_disk(path))
    try:
        config = json.loads((folder / "config.json").read_bytes())
        features, action_size = config["input_features"], config["output_features"][ACTION]["shape"][0]
        renamed = recorded_keys(folder)
        features = {renamed.get(key, key): x for key, x in features.items() if "empty_camera" not in key}
        cameras = {key: (x["shape"][1], x["shape"][2]) for key, x in features.items() if x["type"] == "VISUAL"}
        vectors = {key: x["shape"][0] for key, x in features.items() if key not in cameras}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise TopawrError(f"{folder} is not a LeRobot policy: {first_line(error)}.", "Check --policy.") from error
    card = read_card(folder) or _card_from_dataset(folder, list(cameras), dataset)
    # Its config may have resized pictures, or the cameras of the policy that it was tuned from.
    recorded = card.camera_sizes or {key: (view.shape[0], view.shape[1]) for key, view in card.views.items()}
    filmed = {*recorded, *renamed.values()} if renamed and recorded else set(cameras)
    cameras = {key: recorded.get(key, size) for key, size in cameras.items() if key in filmed}
    profile = dataset_profile(dataset) if dataset else DatasetProfile(card.repo_id)
    entrant = Entrant(shown(path), folder, card, cameras, vectors, action_size)
    if card.lowest_poses or len(card.top_speed) != len(card.joints):
        return entrant.with_statements(profile.units, profile.joints)
    return _completed(entrant, profile, is_given=bool(dataset))


def latest_entrant(kind: str, fits: Callable[[Entrant], bool]) -> Entrant:
    """`kind` ends the sentence "None here was trained on ..."."""
    for entry in workspace.recent("policy"):
        with suppress(TopawrError):
            if fits(entrant := load_entrant(Path(entry.path))):
                note(f"Using the latest policy here that fits: {entrant.name}")
                return entrant
    raise TopawrError(
        f"No policy was given, and none here was trained on {kind}.",
        "Give --policy DIR, or train one with `topawr train`.",
    )


def common_card(entrants: Sequence[Entrant]) -> Card:
    """One start pose and one speed limit for all, or the operator could tell the policies apart."""
    first = entrants[0]
    is_so = first.card.joint_places()[0] is not None  # an environment chooses its own start
    for other in entrants[1:]:
        for key in ("fps", "joint_names", "state_names", "stated_joints", "units", "simulated", "wrapping"):
            if getattr(other.card, key) != getattr(first.card, key):
                raise TopawrError(
                    f"{first.name} and {other.name} differ in {key}, so they cannot take the same trials.",
                    "Evaluate them one at a time.",
                )
        theirs, ours = other.card.input_names.get(ENVIRONMENT), first.card.input_names.get(ENVIRONMENT)
        if theirs and ours and theirs != ours:
            raise TopawrError(f"{first.name} and {other.name} differ in {ENVIRONMENT}.", "Evaluate them one at a time.")
        if other.card.task != first.card.task:
            warn(f"{other.name} was trained for another task: '{other.card.task}'.")
        if is_so and np.abs(np.subtract(other.card.start_pose, first.card.start_pose)).max() > 10:
            warn(f"{other.name}'s demonstrations began at another pose. Every trial starts at {first.name}'s.")
    cards = [entrant.card for entrant in entrants]
    mixed = any(card.scene != first.card.scene for card in cards)
    if mixed:
        warn("Some of these policies learned in the clean scene. All take their trials in the realistic one.")
    if len(areas := {card.area for card in cards}) > 1:
        warn("Only some of these policies learned in the wide area. All take their trials there.")
    return replace(
        first.card,
        scene="realistic" if mixed else first.card.scene,
        area="wide" if len(areas) > 1 else first.card.area,
        top_speed=np.max([card.top_speed for card in cards], axis=0).tolist(),
        seconds=max(card.seconds for card in cards),
        input_names={key: names for card in cards for key, names in card.input_names.items()},
        lowest_poses=_lowest_of_all(cards),
        views={key: view for card in reversed(cards) for key, view in card.views.items()},
    )


def wanted_cameras(entrants: Sequence[Entrant]) -> dict[str, tuple[int, int] | None]:
    wanted: dict[str, tuple[int, int] | None] = {}
    for entrant in entrants:
        for key, size in entrant.cameras.items():
            if wanted.setdefault(key, size) != size:
                raise TopawrError(f"The policies want {key} at different sizes.", "Evaluate them one at a time.")
    return wanted


def _lowest_of_all(cards: Sequence[Card]) -> dict[str, list[list[float]]]:
    known = [card.lowest_poses for card in cards if card.lowest_poses]
    return {key: [pose for poses in known for pose in poses[key]] for key in (STATE, ACTION) if known}


def _completed(entrant: Entrant, profile: DatasetProfile, is_given: bool) -> Entrant:
    """An older card lacks the state's names, or the table's height. The demonstrations know both, if they are there."""
    card = entrant.card
    roots = [profile.root or Path(profile.repo_id), Path(card.root)] if is_given else [Path(card.root)]
    dataset = _first_with(card.joint_names, roots)
    if dataset and not card.input_names:
        entrant = replace(entrant, card=replace(card, input_names=input_names(dataset)))
    entrant = entrant.with_statements(profile.units, profile.joints)
    if dataset is None or entrant.card.joint_places()[1] is None:
        return entrant
    demos, _ = load_demos(dataset, dataset.episodes, [STATE, ACTION])
    sizes = {STATE: len(card.start_pose), ACTION: len(card.top_speed)}
    if not demos or any(demos[0].columns[key].shape[1] != size for key, size in sizes.items()):
        return entrant
    card = with_arm_facts(entrant.card, Demonstrated.of(dataset, demos, None))
    if is_given:  # so it has to be given only once
        _save(card, entrant.folder)
    return replace(entrant, card=card)


def _first_with(joint_names: list[str], roots: Sequence[Path]) -> Dataset | None:
    for root in roots:
        with suppress(TopawrError, OSError, KeyError):
            if (root.expanduser() / "meta/info.json").is_file():
                dataset = open_dataset(str(root))
                if STATE in dataset.features and feature_names(dataset, ACTION) == joint_names:
                    return dataset
    return None


def _card_from_dataset(folder: Path, cameras: list[str], given: str | None) -> Card:
    """For a checkpoint that LeRobot's own trainer made."""
    try:
        trained_on = {"repo_id": given} if given else json.loads((folder / "train_config.json").read_bytes())["dataset"]
        root = trained_on.get("root")  # it may be on another computer
        profile = dataset_profile(trained_on["repo_id"], root if root and Path(root).expanduser().is_dir() else None)
        dataset = open_dataset(profile.repo_id, profile.root)
    except (OSError, ValueError, KeyError, TopawrError) as error:
        raise TopawrError(
            f"{folder} was not trained by topawr, and its demonstrations cannot be opened: {first_line(error)}.",
            "The start pose, rate and speed limit come from them. Give --dataset ID_OR_FOLDER.",
        ) from error
    for key in (STATE, ACTION):
        if key not in dataset.features:
            raise TopawrError(f"{dataset.repo_id} has no {key}.", "Give --dataset the policy's own demonstrations.")
    chosen = trained_on.get("episodes")
    episodes = [episode for episode in dataset.episodes if not isinstance(chosen, list) or episode.index in chosen]
    demos, reasons = load_demos(dataset, episodes, [STATE, ACTION])
    if not demos:
        raise choose.nothing_usable(dataset, reasons)
    filmed = [camera for camera in cameras if camera in dataset.cameras]
    card = describe(dataset, demos, (), profile.units, profile.joints, cameras=filmed)
    _save(card, folder)
    return card


def _save(card: Card, folder: Path) -> None:
    try:
        card.save(folder)
    except OSError as error:
        warn(f"Cannot write topawr.json in {folder} ({error.strerror}), so it will not be remembered.")
