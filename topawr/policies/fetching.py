"""Brings a policy from the Hub. Each commit has a folder of its own, since topawr may add a card to it."""

from pathlib import Path

from filelock import FileLock
from huggingface_hub import HfApi, snapshot_download

from topawr.data.hub import is_hub_id, lerobot_home
from topawr.support.console import note
from topawr.support.errors import TopawrError
from topawr.support.hub import hub_errors

# Only data. Nothing here can run, as a Python file or a pickle could.
_FILES = ["*.json", "*.safetensors", "*.png", "*.txt", "*.model", "*.jinja"]


def on_this_disk(policy: Path) -> Path:
    """`policy` itself, unless it is a Hub id."""
    repo_id = policy.as_posix()
    if not is_hub_id(repo_id) or policy.exists():
        return policy
    commits = lerobot_home() / ".topawr/policies" / repo_id
    try:
        with hub_errors(f"'{repo_id}' is no folder here, and cannot be fetched from the Hub"):
            return _fetch(repo_id, commits)
    except TopawrError as error:
        if not (earlier := [x.parent for x in commits.glob("[0-9a-f]*/config.json")]):
            raise
        note(f"{error.cause} The downloaded copy is used.")
        return max(earlier, key=lambda folder: (folder / "config.json").stat().st_mtime)


def _fetch(repo_id: str, commits: Path) -> Path:
    commit = str(HfApi().model_info(repo_id, timeout=10).sha)
    folder, unfinished = commits / commit, commits / f".{commit}"
    commits.mkdir(parents=True, exist_ok=True)
    with FileLock(commits / ".lock"):
        if not folder.is_dir():
            note(f"Downloading {repo_id} to {folder}")
            unfinished.mkdir(exist_ok=True)
            snapshot_download(
                repo_id, revision=commit, local_dir=unfinished, allow_patterns=_FILES, ignore_patterns="checkpoints/*"
            )
            unfinished.rename(folder)
    return folder
