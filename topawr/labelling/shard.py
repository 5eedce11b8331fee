"""Shares a job's episodes among the processes that `torchrun` or `accelerate launch` started."""

from topawr.labelling.job import Job
from topawr.labels.store import Store
from topawr.support import processes


def is_shared() -> bool:
    return processes.world()[1] > 1


def own_part(job: Job) -> list[int]:
    rank, size = processes.world()
    return job.own[rank::size]


def exchange(job: Job, store: Store, measured: list[int]) -> tuple[Job, list[int]]:
    """Give every process what the others hold, since they need not share a disk.

    Returns the job with what any of them skipped, and what they all measured.
    """
    if not is_shared():
        return job, measured
    with store.locked():
        held = store.held()
    own = [held[job.clips[index].key] for index in own_part(job) if index not in job.reasons]
    parts = processes.gather((measured, job.reasons, own))
    for _, reasons, theirs in parts:
        job = job.skipping(reasons)
        for measurement in theirs:
            if measurement.key not in held or held[measurement.key].values.keys() < measurement.values.keys():
                store.add(measurement)
    return job, sorted(index for part in parts for index in part[0])
