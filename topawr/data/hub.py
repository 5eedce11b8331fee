"""Finds a dataset's folder, and fetches from the Hugging Face Hub only the files that are needed.

The Hub's library lists and downloads. It would also replace a file that the user has changed, so it is only ever asked
for files that are absent.
"""

import glob
import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from filelock import FileLock
from huggingface_hub import HfApi, constants, get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError
from huggingface_hub.utils import HFValidationError, disable_progress_bars, validate_repo_id

from topawr.data.limits import inside, snapshot_repository
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.files import replacing
from topawr.support.hub import hub_errors

# Marks a folder as our download, and pins its commit. Any other folder is the user's own.
_COMMIT_FILE = Path(".cache/topawr/commit")
_ID_FILE = _COMMIT_FILE.with_name("repo-id")
# Holds a hash of meta/ as it was downloaded.
_COMPLETE_FILE = _COMMIT_FILE.with_name("meta-complete")


def lerobot_home() -> Path:
    return Path(os.environ.get("HF_LEROBOT_HOME", Path(constants.HF_HOME) / "lerobot")).expanduser()


def folder_id(folder: Path) -> str:
    if repository := snapshot_repository(folder):
        return "/".join(repository.name.split("--")[1:])
    return "/".join(folder.resolve().parts[1:][-2:])


def is_hub_id(text: str) -> bool:
    with suppress(HFValidationError):
        validate_repo_id(text)
        return text.count("/") == 1
    return False


def locate(
    id_or_folder: str, root: Path | None = None, tables: Sequence[str] = (), update: bool = False
) -> tuple[str, Path]:
    """The repo id to stamp on labels, and a folder that holds the dataset's `meta/`, or else its `tables`.

    With `update`, an earlier download moves on to the Hub's latest commit.
    """
    repo_id, given = id_or_folder, Path(id_or_folder).expanduser()
    if root is None and given.is_dir():
        if not _is_download(given):
            return folder_id(given), given
        repo_id, root = (given / _ID_FILE).read_text(errors="replace"), given
    folder = root.expanduser() if root else lerobot_home() / repo_id
    if not (is_hub_id(repo_id) or (root and folder.is_dir())):
        remedy = "Give the folder that holds meta/info.json, or an id like user/dataset."
        raise TopawrError(f"'{repo_id}' is neither a folder nor a Hub id.", remedy)
    if not _is_download(folder):
        if folder.is_dir() and any(path.name != ".cache" for path in folder.iterdir()):
            return repo_id, folder
        _begin(repo_id, folder)
    elif update:
        _update(repo_id, folder)
    if not (folder / _COMPLETE_FILE).exists():
        names = _listing(repo_id, folder)
        patterns = ["scores/*", *(["meta/*"] if "meta/info.json" in names else tables)]
        fetch(repo_id, folder, (folder / name for name in names if any(fnmatch(name, x) for x in patterns)))
        _write(folder / _COMPLETE_FILE, _meta_digest(folder))
    return repo_id, folder


def existing(repo_id: str, folder: Path, files: Iterable[Path]) -> set[Path]:
    """Those that are here, or that `fetch` would bring."""
    files = set(files)
    return {file for file in files if file.is_file()} | _fetchable(repo_id, folder, files).keys()


def fetch(repo_id: str, folder: Path, files: Iterable[Path]) -> None:
    """Download those of `files` that are absent. A user's own folder is never added to."""
    if not (names := _fetchable(repo_id, folder, files)):
        return
    note(f"Downloading {len(names)} files of {repo_id}")
    with hub_errors(f"Cannot download '{repo_id}' from the Hub"), _locked(folder):
        # Another shard may have been faster.
        absent = [glob.escape(name) for file, name in names.items() if not inside(folder, file).exists()]
        snapshot_download(
            repo_id, repo_type="dataset", revision=_commit(folder), local_dir=folder, allow_patterns=absent
        )


def require_write_access(repo_id: str) -> None:
    with hub_errors(f"Cannot push to the dataset '{repo_id}' on the Hub"):
        HfApi().auth_check(repo_id, repo_type="dataset", write=True)


def upload(repo_id: str, file: Path, path_in_repo: str) -> str:
    """Add one file to the dataset's main branch, leaving its tags alone. Returns the commit's address."""
    with hub_errors(f"{file} is saved, but cannot be pushed to '{repo_id}'"):
        commit = HfApi().upload_file(
            path_or_fileobj=file, path_in_repo=path_in_repo, repo_id=repo_id, repo_type="dataset"
        )
    return commit.commit_url


def _is_download(folder: Path) -> bool:
    return (folder / _COMMIT_FILE).is_file()


def _fetchable(repo_id: str, folder: Path, files: Iterable[Path]) -> dict[Path, str]:
    """Those that are only on the Hub, with their names there."""
    if not _is_download(folder):
        return {}
    absent = {file: file.relative_to(folder).as_posix() for file in files if not file.exists()}
    listing = _listing(repo_id, folder) if absent else {}
    return {file: name for file, name in absent.items() if name in listing}


def _begin(repo_id: str, folder: Path) -> None:
    stamped = sorted(folder.parent.glob(f"{folder.name}_20*"))  # lerobot-record adds the date to an id
    hint = f"Did you mean {folder_id(stamped[-1])}?" if stamped else ""
    with hub_errors(f"'{repo_id}' is not in {folder}, and cannot be fetched from the Hub", hint):
        commit = str(HfApi().dataset_info(repo_id, timeout=30).sha)
    note(f"Downloading {repo_id} to {folder}")
    with _locked(folder):
        if not _is_download(folder):  # another shard may have been faster
            _write(folder / _ID_FILE, repo_id)
            _write(folder / _COMMIT_FILE, commit)


def _update(repo_id: str, folder: Path) -> None:
    """Forget the downloaded files that the Hub has changed. Labels stay, and so does a copy that the user changed."""
    try:
        with hub_errors(f"Cannot ask the Hub whether '{repo_id}' has changed"):
            latest = str(HfApi().dataset_info(repo_id, timeout=10).sha)
    except TopawrError as error:
        note(f"{error.cause} The downloaded copy is used.")
        return
    with _locked(folder):
        if latest == _commit(folder):
            return
        before, after = _listing(repo_id, folder), _listing(repo_id, folder, latest)
        changed = [name for name in before | after if before.get(name) != after.get(name)]
        changed = [name for name in changed if not name.startswith("scores/")]
        complete = folder / _COMPLETE_FILE
        has_new_meta = complete.exists() and complete.read_text(errors="replace") != _meta_digest(folder)
        if changed and (has_new_meta or any(_was_edited(folder, name) for name in changed)):
            warn(f"{repo_id} has changed on the Hub, but {folder} may have too, so it is used as it is.")
            return
        if changed:
            note(f"{repo_id} has changed on the Hub. Updating the download.")
            complete.unlink(missing_ok=True)
        for name in before.keys() & changed:
            inside(folder, folder / name).unlink(missing_ok=True)
        _write(folder / _COMMIT_FILE, latest)
    fetch(repo_id, folder, (folder / name for name in after.keys() - before.keys() if name.startswith("scores/")))


def _listing(repo_id: str, folder: Path, commit: str | None = None) -> dict[str, str]:
    """The repository's files with their hashes, at the pinned commit or another."""
    commit = commit or _commit(folder)
    with suppress(OSError, ValueError):  # an earlier release kept its own, which must still serve offline
        return json.loads((folder / _COMMIT_FILE.with_name(f"files-{commit}.json")).read_bytes())
    cached = partial(get_cached_repo_tree, repo_id, repo_type="dataset", revision=commit, local_dir=folder)
    try:
        files = cached()
    except CachedRepoTreeNotFoundError:
        with hub_errors(f"Cannot list the files of '{repo_id}' on the Hub"), disable_progress_bars():
            snapshot_download(repo_id, repo_type="dataset", revision=commit, local_dir=folder, allow_patterns=[])
            files = cached()
    return {file.path: file.blob_id for file in files}


def _commit(folder: Path) -> str:
    commit = (folder / _COMMIT_FILE).read_text(errors="replace")
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise TopawrError(
            f"{folder / _COMMIT_FILE} is damaged, so it is not known which version of the dataset this is.",
            f"Move {folder} away to download it again, and then move its scores/ back.",
        )
    return commit


def _was_edited(folder: Path, name: str) -> bool:
    """Whether it is newer than the note that the Hub's library wrote after downloading it."""
    file, receipt = folder / name, folder / f".cache/huggingface/download/{name}.metadata"
    return file.is_file() and receipt.is_file() and file.stat().st_mtime > receipt.stat().st_mtime + 2


def _meta_digest(folder: Path) -> str:
    paths = folder.glob("meta/**/*" if (folder / "meta").is_dir() else "*.csv")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths) if path.is_file())).hexdigest()


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text)


def _locked(folder: Path) -> FileLock:
    """Shards that start together download once."""
    (folder / _COMMIT_FILE).parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / _COMMIT_FILE.with_name("lock"))
