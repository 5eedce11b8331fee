"""Labels from a score file, ours or another program's."""

from dataclasses import replace

from topawr.data import choose
from topawr.labelling.job import Job, Labelling
from topawr.labelling.publish import publish
from topawr.labels import foreign
from topawr.labels.file import read_labels
from topawr.labels.match import match
from topawr.labels.store import Store
from topawr.support.errors import TopawrError


def label_from_scores(job: Job, name: str) -> Labelling:
    """The `name` is NAME_OR_PATH[#COLUMN]."""
    path, column = foreign.find_scores(job.dataset, name)
    if not path.is_file():
        names = ", ".join(file.stem for file in sorted((job.dataset.root / "scores").glob("*.parquet"))) or "none"
        raise TopawrError(f"There is no score file {path}.", f"Give its name or path. The dataset has: {names}.")
    is_foreign, clips = column or foreign.is_foreign(path), job.chosen
    labels = foreign.read_scores(job.dataset, path, column) if is_foreign else read_labels(path)
    episodes = [clip.episode for clip in clips.values()]
    job.dataset.fetch_videos(episodes, labels.settings.camera)
    found = match(labels, episodes).measurements
    if is_foreign:  # from now on they are known by their videos
        labels = replace(labels, settings=replace(labels.settings, camera=job.camera, wordings=job.wordings))
        found = {i: replace(m, fingerprint=clips[i].footage.fingerprint, task=clips[i].task) for i, m in found.items()}
    job = job.skipping(dict.fromkeys(clips.keys() - found.keys(), f"{path} has no score for it as it is now."))
    if not found:
        raise choose.nothing_usable(job.dataset, job.skipped)
    labels = replace(labels, measurements=found, missing=job.skipped)
    store = Store(job.path, labels.settings)
    with store.locked():
        return publish(store, job, labels, list(found))
