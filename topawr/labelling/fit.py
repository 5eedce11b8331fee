"""Labels one or more datasets with a reward that fits itself to all their episodes, or that was fitted before."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from topawr.assess.signal import SKIPPED
from topawr.data.choose import nothing_usable
from topawr.labelling import shard
from topawr.labelling.job import Job, Labelling
from topawr.labelling.plan import control_episodes
from topawr.labelling.publish import publish
from topawr.labelling.teaching import fit_model
from topawr.labels.file import PREVIEW_HORIZON, Labels, find_model_file, model_path, read_labels
from topawr.labels.measurement import Key, Measurement, Settings
from topawr.labels.readings import column
from topawr.labels.store import Store
from topawr.rewards.controls import track_controls
from topawr.rewards.estimates import finite_numbers, json_notes
from topawr.rewards.fitting import Clip, Fitter, Model, Storing, Track
from topawr.support.console import note, progress_bar
from topawr.support.errors import EpisodeError
from topawr.support.files import shown

# Of each dataset. These controls are cheap: no frame is encoded again.
_CONTROL_EPISODES = 24


def label_by_fitting(
    fitter: Fitter,
    jobs: Sequence[Job],
    hints: Mapping[Key, float],
    seed: int,
    check: bool,
    audit: bool,
    stored: Path | None = None,
) -> list[Labelling]:
    """One model for all the jobs. An `audit` has controls on every episode, and keeps the time that it took."""
    started = time.monotonic()
    for path in (job.path for job in jobs if job.path.exists()):
        read_labels(path)  # a file that is not ours is refused before the work, not after
    if stored and isinstance(fitter, Storing):
        model = fitter.load(file := find_model_file(stored))
        note(f"Scoring with the model that was fitted before: {shown(file)}")
        read = [_tracks(fitter, job, shard.own_part(job)) for job in jobs]
    else:
        read = [_tracks(fitter, job, job.selected) for job in jobs]
        model = fit_model(fitter, read, hints, seed)

    results = []
    for job, tracks in read:
        own = {index: tracks[index] for index in shard.own_part(job) if index in tracks}
        controlled = 0 if not check else len(own) if audit else _CONTROL_EPISODES
        job, measured = _measure_all(model, job, own, fitter.progress_from, controlled)
        if audit:
            timed = {"seconds": (time.monotonic() - started) / max(1, len(measured))}
            measured = {index: replace(each, notes=each.notes | timed) for index, each in measured.items()}
        labelled = _publish(fitter, model, job, measured, check)
        results.append(replace(labelled, goals=[index for index, track in own.items() if track.key in model.goals]))
    return results


def _tracks(fitter: Fitter, job: Job, indices: Sequence[int]) -> tuple[Job, dict[int, Track]]:
    tracks, reasons = fitter.tracks(job.dataset, [job.clips[x] for x in indices if x in job.clips], job.cameras)
    job = job.skipping(reasons)
    if not tracks and len(indices) == len(job.selected):
        raise nothing_usable(job.dataset, job.skipped)
    return job, dict(sorted(tracks.items()))


def _measure_all(
    model: Model, job: Job, tracks: Mapping[int, Track], name: str, controlled: int
) -> tuple[Job, dict[int, Measurement]]:
    """So many of them get controls."""
    lengths = {index: len(job.clips[index].footage) for index in tracks}
    chosen, measured, reasons = control_episodes(lengths, controlled), {}, {}
    with progress_bar("Measuring", max(1, len(tracks))) as advance:
        for index, track in tracks.items():
            try:
                measured[index] = _measure(model, job.clips[index], track, name, index in chosen)
            except EpisodeError as error:
                reasons[index] = error.one_line
            advance(1)
    return job.skipping(reasons), measured


def _measure(model: Model, clip: Clip, track: Track, name: str, controlled: bool) -> Measurement:
    real = model.measure(track)
    values = real.columns | {name: real.progress}
    for control, changed in track_controls(track).items() if controlled else ():
        values[column(control, name)] = model.measure(changed).progress
    numbers = {key: finite_numbers(each, len(track.anchors)) for key, each in values.items()}
    return Measurement(*clip.key, len(clip.footage), track.anchors, numbers, json_notes(real))


def _publish(fitter: Fitter, model: Model, job: Job, measured: dict[int, Measurement], check: bool) -> Labelling:
    """Together with what other shards, or earlier runs, measured with the same model."""
    settings = Settings(fitter.name, *fitter.encoder, "", job.wordings, job.camera, fitter.fps, None, model.scope)
    store = Store(job.path, settings)
    for measurement in measured.values() if shard.is_shared() else ():
        store.add(measurement)
    job, indices = shard.exchange(job, store, list(measured))
    with store.locked():
        held = store.held()
        job = job.covering(held.values())
        earlier = {i: held[clip.key] for i, clip in job.clips.items() if clip.key in held and i not in job.reasons}
        if not (measurements := dict(sorted((earlier | measured).items()))):
            raise nothing_usable(job.dataset, job.skipped)
        missing = {index: why for index, why in (store.missing() | job.skipped).items() if index not in measurements}
        signal = None if check else asdict(SKIPPED)
        if isinstance(fitter, Storing):
            fitter.save(model, model_path(job.path, settings))
        labels = Labels(settings, fitter.progress_from, PREVIEW_HORIZON, measurements, missing, signal)
        return publish(store, job, labels, indices)
