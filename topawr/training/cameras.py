"""Lets a recording with other cameras join the main one: other names, other sizes, or one camera too few."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from topawr.checks.likeness import sure_matches
from topawr.data.choose import colour_cameras, is_on_the_arm, short_name
from topawr.data.dataset import Dataset
from topawr.data.demos import Demo, load_demos
from topawr.data.episode import Episode
from topawr.support.console import note
from topawr.support.errors import TopawrError, unknown_choice


def matched_cameras(
    main: Demo, extra: Dataset, episodes: Sequence[Episode], stated: Mapping[str, str]
) -> dict[str, str]:
    """For each of the main recording's cameras that has one: the camera of `extra` that takes its place.

    What the user has `stated` counts first, then equal names, then pictures that are alike, then where it is mounted.
    """
    ours = {short_name(key): key for key in main.footage}
    theirs = {short_name(key): key for key in (colour_cameras(extra) if ours else ())}
    for name in set(stated.values()) - ours.keys() - {"none"}:
        raise unknown_choice("camera in dataset.cameras", name, [*ours, "none"])
    pairs = {ours[stated[name]]: key for name, key in theirs.items() if stated.get(name) in ours}
    pairs = {ours[name]: key for name, key in theirs.items() if name in ours and name not in stated} | pairs

    def unpaired() -> tuple[list[str], list[str]]:
        free = [key for name, key in theirs.items() if key not in pairs.values() and name not in stated]
        return [key for key in main.footage if key not in pairs], free

    wanted, free = unpaired()
    if wanted and free and (examples := load_demos(extra, episodes[:1], free)[0]):
        views = {key: main.footage[key].read([0])[0] for key in wanted}
        pairs |= sure_matches(views, {key: footage.read([0])[0] for key, footage in examples[0].footage.items()})
    for is_mounted in (True, False):
        wanted, free = ([key for key in keys if is_on_the_arm(key) == is_mounted] for keys in unpaired())
        if len(wanted) == len(free) == 1:
            pairs[wanted[0]] = free[0]
        elif wanted and free:
            raise _cannot_tell(extra, wanted, free)
    if ours and not pairs:
        raise _cannot_tell(extra, list(main.footage), list(theirs.values()))
    return pairs


def recast(main: Demo, demos: Sequence[Demo], pairs: Mapping[str, str], name: str) -> list[Demo] | None:
    """The episodes of the recording `name`, as if the main one's cameras had filmed them. None if they did."""
    changes = []
    for key, footage in main.footage.items():
        if key not in pairs:
            changes.append(f"{short_name(key)} is black, since it has no such camera")
        elif pairs[key] != key or demos[0].footage[pairs[key]].size != footage.size:
            height, width = footage.size
            changes.append(f"its {short_name(pairs[key])} serves as {short_name(key)}, at {width}×{height}")
    if not changes:
        return None
    note(f"Cameras of {name}: {'; '.join(changes)}. dataset.cameras changes that.")

    def filmed(demo: Demo) -> Demo:
        any_footage = next(iter(demo.footage.values()))
        footage = {
            key: demo.footage[pairs[key]].shown_at(ours.size) if key in pairs else any_footage.black(ours.size)
            for key, ours in main.footage.items()
        }
        return replace(demo, footage=footage)

    return [filmed(demo) for demo in demos]


def _cannot_tell(extra: Dataset, wanted: Sequence[str], free: Sequence[str]) -> TopawrError:
    if not free:
        return TopawrError(f"{extra.repo_id} has no colour camera.", "Leave it out of dataset.extra.")
    pairing = ", ".join(f"{short_name(one)}: {short_name(other)}" for one, other in zip(free, wanted, strict=False))
    return TopawrError(
        f"Cannot tell which camera of {extra.repo_id} ({', '.join(map(short_name, free))}) takes the place of "
        f"{' or '.join(map(short_name, wanted))}.",
        f'Say which is which. If this is right, add "dataset.cameras={{{pairing}}}".',
    )
