"""Keeps with the labels what the joints show, so that weights can be worked out without the dataset."""

from dataclasses import replace

from topawr.assess.grasps import firm_grasps, missed_grasps
from topawr.assess.idle import still_stretches
from topawr.assess.loops import detours, loops
from topawr.data.arm import read_arm
from topawr.data.dataset import Dataset
from topawr.data.joints import read_all_joints
from topawr.labels.file import Labels
from topawr.labels.measurement import DETOURS, GRASPS, MISSES, STILL


def with_motion_notes(labels: Labels, dataset: Dataset) -> Labels:
    """Where the arm is still, makes a detour, grasps, or misses. No joints are downloaded for this."""
    joints, _ = read_all_joints(dataset, (each for each in dataset.episodes if each.index in labels.measurements))
    if not joints:
        return labels
    episodes = [each for each in dataset.episodes if each.index in joints]
    arm = read_arm(dataset, episodes)
    misses, away = missed_grasps(arm, episodes), detours(arm, loops(arm, episodes))
    grasps = firm_grasps(arm, episodes)
    measurements = dict(labels.measurements)
    for index, stretches in still_stretches(joints, dataset.fps).items():
        motion = {STILL: stretches, MISSES: misses[index], GRASPS: grasps[index], DETOURS: away[index]}
        measurements[index] = replace(measurements[index], notes=measurements[index].notes | motion)
    return replace(labels, measurements=measurements)
