"""What is refused before it is read: sizes far above real use, and paths that lead out of a dataset."""

from pathlib import Path

from topawr.support.errors import EpisodeError

# At most: the pixels of a frame's side.
MAX_SIDE = 8192
# An episode's frames, and its seconds.
MAX_FRAMES, MAX_SECONDS = 1_000_000, 4 * 3600
# The bytes of a video or a data file.
MAX_FILE_BYTES = 50 * 10**9


def require_frame_size(path: Path, height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        cause = f"The frames of {path} are {width}×{height}, over the limit of {MAX_SIDE} pixels a side."
        raise EpisodeError(cause, "Use a smaller copy.")


def require_length(what: object, frames: float, seconds: float) -> None:
    if frames > MAX_FRAMES or seconds > MAX_SECONDS:
        cause = f"{what} is over the limit of {MAX_SECONDS // 3600} hours or {MAX_FRAMES:,} frames."
        raise EpisodeError(cause, "Cut it into episodes, or correct its metadata.")


def require_file(path: Path, kind: str) -> None:
    if not path.is_file():
        raise EpisodeError(f"The {kind} {path} is missing.", "Check the path, or restore the file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EpisodeError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**9} GB.", "Split it.")


def snapshot_repository(root: Path) -> Path | None:
    """The Hub cache's folder for this dataset, if `root` is in one of its snapshots."""
    real = root.resolve()
    snapshots = (folder for folder in real.parents if folder.name == "snapshots")
    return next((folder.parent for folder in snapshots if folder.parent.name.startswith("datasets--")), None)


def inside(root: Path, path: Path) -> Path:
    """`path`, unless `..` or a link takes it out of `root`. The Hub cache's links to its blobs are followed."""
    real, repository = path.resolve(), snapshot_repository(root)
    blobs = [repository / "blobs", repository.parent / "blobs"] if repository else []
    if not any(real.is_relative_to(folder) for folder in (root.resolve(), *blobs)):
        raise EpisodeError(f"{path} leads out of the dataset's folder.", "Put the file itself in the folder.")
    return path
