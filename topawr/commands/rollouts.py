"""Which demonstrations belong with rollouts, or with episodes for failed trials: those of the policy that ran."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from topawr.demonstrating.folder import read_targeted
from topawr.diagnosis.evidence import card_of
from topawr.labels.file import label_path, read_labels
from topawr.policies.card import Card
from topawr.rounds.labels import same_reward
from topawr.support.errors import TopawrError
from topawr.trials.plan import ROLLOUTS, read_log


def card_behind(root: Path) -> Card | None:
    """Of the first policy in the trials. None for any other dataset, or if that policy or its data has gone."""
    with suppress(TopawrError):
        targeted = read_targeted(root)
        if targeted and not targeted.first_episode:
            card = card_of(read_log(root / targeted.trials))
        else:
            card = card_of(read_log(root.parent)) if root.name == ROLLOUTS else None
        is_there = card and Path(card.root).is_dir() and Path(card.root) != root.resolve()
        return card if is_there else None
    return None


def labels_behind(card: Card) -> Path:
    return Path(card.labels) if card.labels else label_path(Path(card.root))


def like_demonstrations(rollouts: Path) -> dict[str, Any]:
    """The arguments with which `relabel` puts these rollouts on their demonstrations' scale."""
    if (card := card_behind(rollouts)) is None:
        return {}
    labels = labels_behind(card)
    with suppress(TopawrError):  # there are no such labels
        if same := same_reward(labels):
            return same
        if (settings := read_labels(labels).settings).is_fitted:  # it has to learn from both at once
            return {"reward": settings.reward, "camera": settings.camera, "together_with": [card.root]}
    return {}
