"""Finds a dataset's folder, and fetches from the Hugging Face Hub only the files that are needed."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

import httpx
from filelock import FileLock
from huggingface_hub import HfApi, constants, hf_hub_download
from huggingface_hub.errors import (
    HfHubHTTPError,
    LocalEntryNotFoundError,
    LocalTokenNotFoundError,
    OfflineModeIsEnabled,
)
from huggingface_hub.utils import HFValidationError, validate_repo_id

from topawr.data.limits import inside, snapshot_repository
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import replacing, write_json
from topawr.support.threads import threads

# Marks a folder as our download, and pins its commit. Any other folder is the user's own.
_COMMIT_FILE = Path(".cache/topawr/commit")
_ID_FILE = _COMMIT_FILE.with_name("repo-id")
# Holds a hash of meta/ as it was downloaded.
_COMPLETE_FILE = _COMMIT_FILE.with_name("meta-complete")
_UNREACHED = (HfHubHTTPError, LocalEntryNotFoundError, LocalTokenNotFoundError, OfflineModeIsEnabled)


def lerobot_home() -> Path:
    return Path(os.environ.get("HF_LEROBOT_HOME", Path(constants.HF_HOME) / "lerobot")).expanduser()


def folder_id(folder: Path) -> str:
    if repository := snapshot_repository(folder):
        return "/".join(repository.name.split("--")[1:])
    return "/".join(folder.resolve().parts[1:][-2:])


def locate(
    id_or_folder: str, root: Path | None = None, tables: Sequence[str] = (), update: bool = False
) -> tuple[str, Path]:
    """The repo id to stamp on labels, and a folder that holds the dataset's `meta/`, or else its `tables`.

    With `update`, an earlier download moves on to the Hub's latest commit.
    """
    given = Path(id_or_folder).expanduser()
    if root is None and given.is_dir():
        if not is_download(given):
            return folder_id(given), given
        id_or_folder, root = (given / _ID_FILE).read_text(errors="replace"), given
    folder = root.expanduser() if root else lerobot_home() / id_or_folder
    if root is None or not folder.is_dir():
        _require_hub_id(id_or_folder)
    if is_download(folder):
        if update:
            _update(id_or_folder, folder)
    elif not folder.is_dir() or all(path.name == ".cache" for path in folder.iterdir()):
        stamped = sorted(folder.parent.glob(f"{folder.name}_20*"))  # lerobot-record adds the date to an id
        hint = f"Did you mean {folder_id(stamped[-1])}? " if stamped else ""
        with _hub_errors(f"'{id_or_folder}' is not in {folder}, and cannot be fetched from the Hub", hint):
            commit = str(HfApi().dataset_info(id_or_folder, timeout=30).sha)
        note(f"Downloading {id_or_folder} to {folder}")
        with _locked(folder):
            if not is_download(folder):  # another shard may have been faster
                _write(folder / _ID_FILE, id_or_folder)
                _write(folder / _COMMIT_FILE, commit)
    if is_download(folder) and not (folder / _COMPLETE_FILE).exists():
        names = _listing(id_or_folder, folder)
        patterns = ["scores/*", *(["meta/*"] if "meta/info.json" in names else tables)]
        fetch(id_or_folder, folder, (folder / name for name in names if any(fnmatch(name, x) for x in patterns)))
        _write(folder / _COMPLETE_FILE, _meta_digest(folder))
    return id_or_folder, folder


def is_download(folder: Path) -> bool:
    return (folder / _COMMIT_FILE).is_file()


def any_exists(repo_id: str, folder: Path, files: set[Path]) -> bool:
    """Here, or for a download, on the Hub."""
    if any(file.is_file() for file in files):
        return True
    return is_download(folder) and bool(_names(folder, files) & _listing(repo_id, folder).keys())


def fetch(repo_id: str, folder: Path, files: Iterable[Path]) -> None:
    """Download those of `files` that are absent. A user's own folder is never added to."""
    absent = _names(folder, (file for file in files if not file.exists())) if is_download(folder) else set()
    missing = sorted(absent & _listing(repo_id, folder).keys()) if absent else []
    if not missing:
        return
    commit = _commit(folder)

    def download(name: str) -> None:
        if not inside(folder, folder / name).exists():  # another shard may have been faster
            hf_hub_download(repo_id, name, repo_type="dataset", revision=commit, local_dir=folder)

    note(f"Downloading {len(missing)} files of {repo_id}")
    with _hub_errors(f"Cannot download '{repo_id}' from the Hub"), _locked(folder), threads(8) as pool:
        list(pool.map(download, missing))


def require_write_access(repo_id: str) -> None:
    with _hub_errors(f"Cannot push to the dataset '{repo_id}' on the Hub"):
        HfApi().auth_check(repo_id, repo_type="dataset", write=True)


def upload(repo_id: str, file: Path, path_in_repo: str) -> str:
    """Add one file to the dataset's main branch, leaving its tags alone. Returns the commit's address."""
    with _hub_errors(f"{file} is saved, but cannot be pushed to '{repo_id}'"):
        commit = HfApi().upload_file(
            path_or_fileobj=file, path_in_repo=path_in_repo, repo_id=repo_id, repo_type="dataset"
        )
    return commit.commit_url


def require_new_dataset(repo_id: str, ask: bool = True) -> None:
    """Found out before the work: the id is sound, the user is logged in, and no dataset would be overwritten."""
    if repo_id.count("/") != 1:
        raise TopawrError(f"'{repo_id}' is not a Hub id.", "Give an id like user/dataset_clean.")
    with _hub_errors(f"Cannot push to the dataset '{repo_id}' on the Hub"):
        validate_repo_id(repo_id)
        if not ask:
            return
        api = HfApi()
        api.whoami()
        exists = api.repo_exists(repo_id, repo_type="dataset")
        if exists and "meta/info.json" in api.list_repo_files(repo_id, repo_type="dataset"):
            raise TopawrError(
                f"The Hub already has a dataset '{repo_id}'.", "Nothing is ever overwritten: use a new id."
            )


def upload_dataset(repo_id: str, folder: Path) -> str:
    """A new, private dataset, with the tag by which LeRobot finds its format. Returns its address."""
    api = HfApi()
    with _hub_errors(f"{folder} is saved, but cannot be pushed to '{repo_id}'"):
        address = api.create_repo(repo_id, repo_type="dataset", private=True, exist_ok=True)
        api.upload_folder(repo_id=repo_id, folder_path=folder, repo_type="dataset", ignore_patterns="scores/.*")
        api.create_tag(repo_id, tag="v3.0", repo_type="dataset")
    return str(address)


def _update(repo_id: str, folder: Path) -> None:
    """Forget the downloaded files that the Hub has changed. Labels stay, and so does a copy that the user changed."""
    try:
        with _hub_errors(f"Cannot ask the Hub whether '{repo_id}' has changed"):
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
        if changed and complete.exists() and complete.read_text(errors="replace") != _meta_digest(folder):
            warn(f"{repo_id} has changed on the Hub, but {folder} may have too, so it is used as it is.")
            return
        if changed:
            note(f"{repo_id} has changed on the Hub. Updating the download.")
            complete.unlink(missing_ok=True)
        for name in (name for name in changed if name in before):
            inside(folder, folder / name).unlink(missing_ok=True)
        _write(folder / _COMMIT_FILE, latest)
    fetch(repo_id, folder, (folder / name for name in after if name.startswith("scores/") and name not in before))


def _listing(repo_id: str, folder: Path, commit: str | None = None) -> dict[str, str]:
    """The repository's files with their hashes, at the pinned commit or another."""
    commit = commit or _commit(folder)
    path = folder / _COMMIT_FILE.with_name(f"files-{commit}.json")
    with suppress(OSError, ValueError):  # absent or cut short
        return json.loads(path.read_bytes())
    with _hub_errors(f"Cannot list the files of '{repo_id}' on the Hub"):
        tree = HfApi().list_repo_tree(repo_id, recursive=True, repo_type="dataset", revision=commit)
        listing = {entry.path: entry.blob_id for entry in tree if hasattr(entry, "blob_id")}
    write_json(path, listing)
    return listing


def _commit(folder: Path) -> str:
    commit = (folder / _COMMIT_FILE).read_text(errors="replace")
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise TopawrError(
            f"{folder / _COMMIT_FILE} is damaged, so it is not known which version of the dataset this is.",
            f"Move {folder} away to download it again, and then move its scores/ back.",
        )
    return commit


def _names(folder: Path, files: Iterable[Path]) -> set[str]:
    return {file.relative_to(folder).as_posix() for file in files}


def _meta_digest(folder: Path) -> str:
    files = sorted(
        file for file in folder.glob("meta/**/*" if (folder / "meta").is_dir() else "*.csv") if file.is_file()
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text)


def _require_hub_id(text: str) -> None:
    try:
        validate_repo_id(text)
        valid = text.count("/") == 1
    except HFValidationError:
        valid = False
    if not valid:
        raise TopawrError(
            f"'{text}' is neither a folder nor a Hub id.",
            "Give the folder that holds meta/info.json, or an id like user/dataset.",
        )


def _locked(folder: Path) -> FileLock:
    """Shards that start together download once."""
    (folder / _COMMIT_FILE).parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / _COMMIT_FILE.with_name("lock"))


@contextmanager
def _hub_errors(what: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except (*_UNREACHED, httpx.HTTPError) as error:
        raise TopawrError(
            f"{what}: {first_line(error)}.",
            f"{hint}Check the id and the connection. A private dataset, or a push, needs `hf auth login`.",
        ) from error
    except RuntimeError as error:  # Xet, the Hub's fast way of transfer, raises no kind of its own
        remedy = "Check the connection and run again. If it fails again, set HF_HUB_DISABLE_XET=1."
        raise TopawrError(f"{what}: {first_line(error)}.", remedy) from error
    except HFValidationError as error:
        raise TopawrError(f"{what}: {first_line(error)}.", "Give an id like user/dataset.") from error
