"""Reads episodes for the fitted reward: their joints, and the features of every camera that shows something."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.data import doubts
from topawr.data.choose import as_ranges, short_name
from topawr.data.dataset import Dataset
from topawr.data.joints import joint_features, read_all_joints
from topawr.data.video import Footage, Frames
from topawr.rewards.fitted.encoder import SIZE, Encoder, Features
from topawr.rewards.fitting import Track, Tracks
from topawr.rewards.reward import Clip
from topawr.rewards.sampling import sample_frames
from topawr.support.cache import cached
from topawr.support.console import note, progress_bar, warn
from topawr.support.errors import EpisodeError
from topawr.support.threads import threads

FPS = 3.0
# Of one episode: five minutes at the full rate.
_MOST_ANCHORS = 900
_MOST_THREADS = 16
# A camera is left out of an episode if it is dark in more than this share of the frames.
_DARK_SHARE = 0.2


def read_tracks(dataset: Dataset, clips: Sequence[Clip], encode: Encoder) -> Tracks:
    cameras = clips[0].cameras
    joints, reasons = _joints(dataset, clips)
    clips = [clip for clip in clips if clip.index not in reasons]
    for camera in cameras[1:]:
        dataset.fetch_videos([clip.episode for clip in clips], camera)
    if len(cameras) > 1:
        note(f"The reward looks through {len(cameras)} cameras: {', '.join(map(short_name, cameras))}.")
    tracks: Tracks = dict(reasons)
    faults = defaultdict(list)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_THREADS)
    with progress_bar("Encoding frames", max(1, len(clips))) as advance, encode.in_threads(), threads(workers) as pool:
        looks = [pool.submit(_look, clip, cameras, encode) for clip in clips]
        for clip, look in zip(clips, looks, strict=True):
            index = clip.index
            try:
                anchors, pictures, left_out = look.result()
                poses = joints[index][anchors] if joints else np.empty((len(anchors), 0), np.float32)
                if not (pictures or poses.size):
                    raise EpisodeError("It has no joints, and its video is dark.", "Record it again, with more light.")
                # Dark videos of one length are all alike, so the joints help to name the episode.
                name = f"{clip.footage.fingerprint}-{hashlib.sha256(poses.tobytes()).hexdigest()[:8]}"
                tracks[index] = Track((name, clip.task), clip.footage.times[anchors], anchors, poses, pictures)
                for fault in left_out.items():
                    faults[fault].append(index)
            except EpisodeError as error:
                tracks[index] = error.one_line
            advance(1)
    for (camera, why), indices in faults.items():
        warn(f"The camera {short_name(camera)} {why} in episodes {as_ranges(indices)}, so they are scored without it.")
    return tracks


def anchors_of(times: NDArray[np.float64]) -> NDArray[np.int64]:
    return sample_frames(times, FPS, _MOST_ANCHORS)


def shrink(picture: NDArray) -> NDArray:
    return cv2.resize(picture, SIZE[::-1], interpolation=cv2.INTER_AREA)


def usable_pictures(features: Mapping[str, Features]) -> tuple[dict[str, Features], dict[str, str]]:
    """The cameras that show something, and what is wrong with each other one. It takes `encode_frames`' results."""
    faults = {camera: "is dark" for camera, frames in features.items() if not frames.any()}
    frozen = [camera for camera, frames in features.items() if camera not in faults and (frames == frames[0]).all()]
    if len(faults) + len(frozen) < len(features):  # if no camera sees anything change, then nothing did
        faults |= dict.fromkeys(frozen, "is frozen")
    return {camera: frames for camera, frames in features.items() if camera not in faults}, faults


def encode_frames(frames: Frames, encode: Encoder) -> Features:
    """All 0 for a dark video, and all alike for a frozen one."""
    if np.mean([doubts.is_dark(frame) for frame in frames]) > _DARK_SHARE:
        return np.zeros_like(encode(frames[:1])).repeat(len(frames), axis=0)
    first = doubts.coarse(frames[0])
    if all(doubts.is_still(doubts.coarse(frame), first) for frame in frames):
        return encode(frames[:1]).repeat(len(frames), axis=0)
    return encode(frames)


def _joints(dataset: Dataset, clips: Sequence[Clip]) -> tuple[dict[int, NDArray[np.float32]], dict[int, str]]:
    """None at all if no episode has any: then the pictures have to do."""
    dataset.fetch(clip.episode.data for clip in clips if joint_features(dataset))
    joints, reasons = read_all_joints(dataset, (clip.episode for clip in clips))
    if joints:
        return joints, reasons
    if reasons:
        warn(f"No episode's joints can be read, so the reward uses only the pictures. {next(iter(reasons.values()))}")
    return {}, {}


def _look(
    clip: Clip, cameras: Sequence[str], encode: Encoder
) -> tuple[NDArray[np.int64], dict[str, Features], dict[str, str]]:
    """An episode's anchors, the features of its usable cameras, and what is wrong with each other camera."""
    anchors = anchors_of(clip.footage.times)
    features = {cameras[0]: _features(clip.footage, anchors, encode)}
    for camera in cameras[1:]:
        with suppress(EpisodeError):
            features[camera] = _features(clip.episode.footage(camera), anchors, encode)
    pictures, faults = usable_pictures(features)
    return anchors, pictures, faults | {camera: "cannot be read" for camera in cameras if camera not in features}


def _features(footage: Footage, anchors: NDArray[np.int64], encode: Encoder) -> Features:
    name = f"{footage.fingerprint}-{hashlib.sha256(anchors.tobytes()).hexdigest()[:8]}"
    folder = f"fitted-{encode.revision[:8]}-{SIZE[0]}"
    return cached(folder, name, lambda: encode_frames(footage.read(anchors, shrink=shrink, small=SIZE), encode))
