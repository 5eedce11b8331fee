"""Which of a dataset's features the policy sees."""

from topawr.data import choose
from topawr.data.dataset import PLAIN_VIDEOS, Dataset
from topawr.data.demos import ACTION, ENVIRONMENT, STATE
from topawr.support.errors import TopawrError, unknown_choice


def choose_inputs(dataset: Dataset, wanted: list[str] | None) -> list[str]:
    if dataset.version == PLAIN_VIDEOS:
        raise TopawrError(
            f"{dataset.repo_id} is a folder of videos, with no joints or actions.", "Train on a LeRobot recording."
        )
    for key in (STATE, ACTION):
        if key not in dataset.features:
            raise TopawrError(
                f"{dataset.repo_id} has no '{key}' feature.", "LeRobot's policies need the joints as one vector."
            )
    if wanted is None:
        sight = choose.colour_cameras(dataset) or [key for key in dataset.features if key == ENVIRONMENT]
        return [STATE, *(sight or [choose.choose_camera(dataset, None)])]  # the last raises, with the remedy
    usable = [key for key in dataset.features if key.startswith("observation.")]
    names = {choose.short_name(key): key for key in usable} | {key: key for key in usable}
    for key in wanted:
        if key not in names:
            raise unknown_choice(f"input (dataset.inputs) of {dataset.repo_id}", key, usable)
    return list(dict.fromkeys([STATE, *(names[key] for key in wanted)]))
