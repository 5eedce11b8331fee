"""Runs the checks on a dataset that was just labelled, and stores what they find."""

from topawr.checks.recording import read_recording
from topawr.checks.registry import run_checks
from topawr.labelling.job import Job
from topawr.labels.file import read_labels
from topawr.labels.findings import Checked, write_findings
from topawr.labels.measurement import Settings
from topawr.labels.store import Store


def check_recording(job: Job, settings: Settings) -> None:
    """All the episodes in the label file, since each is compared with the others.

    Shards that end together take turns, so that the last one has them all.
    """
    with Store(job.path, settings).locked():
        labelled = read_labels(job.path).measurements
        episodes = [episode for episode in job.dataset.episodes if episode.index in labelled]
        known = {index: clip.footage for index, clip in job.clips.items()}
        recording = read_recording(job.dataset, episodes, job.cameras, known)
        fingerprints: dict[int, dict[str, str]] = {episode.index: {} for episode in episodes}
        for camera, videos in recording.videos.items():
            for index, video in videos.items():
                fingerprints[index][camera] = video.footage.fingerprint
        write_findings(job.path, Checked(run_checks(recording), fingerprints))
