"""Shares a job's episodes among the processes that `torchrun` or `accelerate launch` started."""

from collections.abc import Mapping

from topawr.labelling.job import Job
from topawr.labels.measurement import Measurement
from topawr.labels.store import Store
from topawr.support import processes


def part_of_this_process(job: Job) -> list[int]:
    rank, size = processes.world()
    return job.shard[rank::size]


def exchange(
    job: Job, store: Store, measured: dict[int, Measurement], earlier: Mapping[int, Measurement]
) -> tuple[Job, dict[int, Measurement]]:
    """Give every process what the others hold, since they need not share a disk.

    Return the job with what any of them skipped, and what they all measured in this run.
    """
    if processes.world()[1] == 1:
        return job, measured
    reused = [earlier[index] for index in part_of_this_process(job) if index in earlier and index not in measured]
    for reasons, theirs, their_reused in processes.gather((job.reasons, measured, reused)):
        job, measured = job.skipping(reasons), measured | theirs
        for measurement in their_reused:
            store.add(measurement)
    return job, measured
