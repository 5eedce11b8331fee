"""Finds the folder that a `topawr improve` command continues, or begins a new one."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from topawr.policies.checkpoint import weights_digest
from topawr.policies.entrants import Entrant
from topawr.rounds.folder import DEMONSTRATIONS, IMPROVE_FILE, TAKE_OVERS, Folder, Setup
from topawr.support import workspace
from topawr.support.console import note
from topawr.support.errors import TopawrError
from topawr.support.files import numbered, require_empty, shown, writing

# With take-overs a trial may last so many median demonstrations: the policy may try again after each.
_PATIENCE_WITH_HELP = 3.0


def folder_of(entrant: Entrant) -> Folder | None:
    """The rounds that this policy belongs to."""
    found = [parent for parent in entrant.folder.resolve().parents if (parent / IMPROVE_FILE).is_file()]
    return Folder(Path(shown(found[0]))) if found else None


def default_folder(entrant: Entrant, given: Mapping[str, Any]) -> Folder:
    """The one that the same command began, or else a free one."""
    wanted = {**given, "policy": weights_digest(entrant.folder)}
    for folder in map(Folder, numbered(workspace.OUTPUTS / "improve" / "rounds")):
        setup = folder.setup()
        if not folder.path.exists() or (setup and not (folder.has_trials and _differences(setup, wanted))):
            break
    return folder


def open_setup(
    folder: Folder, entrant: Entrant | None, given: Mapping[str, Any], settings: Sequence[str], is_helped: bool
) -> Setup:
    """`given` has the fields that the user named. Nothing is written yet."""
    wanted = {**given, **({"policy": weights_digest(entrant.folder)} if entrant else {})}
    setup = folder.setup()
    if setup is None:
        require_empty(folder.path, "--out")
    if entrant and not (setup and folder.has_trials):
        wanted.setdefault("remedy", DEMONSTRATIONS if is_helped and entrant.cameras else TAKE_OVERS)
        setup = Setup(**wanted)
        _require_means(setup.remedy, entrant, is_helped or "remedy" not in given)
        if is_helped and setup.remedy != DEMONSTRATIONS and setup.time_limit is None:
            setup = replace(setup, time_limit=round(_PATIENCE_WITH_HELP * entrant.card.seconds, 1))
    assert setup
    if changed := _differences(setup, wanted):
        raise TopawrError(
            f"The rounds in {folder.path} began with another --{changed[0].replace('_', '-')}.",
            "Leave that out to continue them, or give another --out to begin new ones.",
        )
    latest = {setting.partition("=")[0]: setting for setting in [*setup.settings, *settings]}
    return replace(setup, settings=list(latest.values()))


def save_setup(folder: Folder, setup: Setup, entrant: Entrant | None) -> None:
    with writing(folder.path):
        folder.save(setup)
        if folder.has_trials:
            note(f"Continuing {shown(folder.path)}.")
        elif entrant and folder.policy(0).resolve() not in entrant.folder.resolve().parents:
            shutil.rmtree(folder.policy(0).parent, ignore_errors=True)  # from a command that ran no trial
            folder.copy_first_policy(entrant.folder)


def _require_means(remedy: str, entrant: Entrant, has_operator: bool) -> None:
    if not has_operator:
        raise TopawrError("--remedy needs an operator.", "Give --teleop-port, or in the simulator --scripted-operator.")
    if remedy != TAKE_OVERS and not entrant.cameras:
        raise TopawrError("Demonstrations at the failed starts are for a policy with a camera.", "Leave out --remedy.")


def _differences(setup: Setup, given: Mapping[str, Any]) -> list[str]:
    held = asdict(setup)
    return [key for key, value in given.items() if held[key] != value]
