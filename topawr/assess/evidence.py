"""Chooses whose progress tells an episode's flaws: the fitted witness's, the labels' own, or nobody's."""

from collections.abc import Sequence
from dataclasses import replace

from topawr.assess.curves import curves_together
from topawr.assess.takes import Evidence, Take, by_task
from topawr.assess.trust import Trust, trust_of
from topawr.assess.weighting.advantage import climbs
from topawr.assess.weighting.methods import FEW_EPISODES
from topawr.labels.file import Labels


def with_evidence(
    datasets: Sequence[list[Take]], witnesses: Sequence[Labels | None], trust: Trust | None
) -> tuple[list[list[Take]], bool]:
    """Return the episodes with their evidence, and whether it shows the object.

    A witness that passes its own check comes first, so that a user with a VLM never does worse than one without.
    """
    files, found = [labels for labels in witnesses if labels], {}
    if files and (of_witness := trust_of(files)).is_believed:
        trust, curves = of_witness, curves_together(files)
        for takes, labels in zip(datasets, witnesses, strict=True):
            for take in takes:
                if labels and take.measurement and (measurement := labels.by_key.get(take.measurement.key)):
                    found[take] = Evidence(measurement, curves[measurement])
    elif trust and trust.is_believed:
        for take in (take for takes in datasets for take in takes):
            if take.measurement and take.curve and take.curve.weight is None:
                found[take] = Evidence(take.measurement, take.curve)
    found = _climbing(found)
    datasets = [[replace(take, evidence=found.get(take)) for take in takes] for takes in datasets]
    return list(datasets), bool(trust and trust.sees_object)


def _climbing(found: dict[Take, Evidence]) -> dict[Take, Evidence]:
    """Without the tasks whose curves only wander. One with few episodes goes by all the others."""

    def is_climbing(takes: Sequence[Take]) -> bool:
        return bool(takes) and climbs([found[take].curve for take in takes]) >= 0.5

    all_climb = is_climbing(list(found))
    tasks = [x for x in by_task(list(found)).values() if (is_climbing(x) if len(x) >= FEW_EPISODES else all_climb)]
    return {take: found[take] for takes in tasks for take in takes}
