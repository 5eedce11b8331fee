"""Opens what a set of trials left behind, and the demonstrations of the policies that took them."""

from contextlib import suppress
from pathlib import Path

from topawr.data.dataset import Dataset, open_dataset
from topawr.data.episode import Episode
from topawr.policies.card import Card, read_card
from topawr.support.errors import TopawrError
from topawr.trials.plan import ROLLOUTS, Log
from topawr.trials.trials import Trial


def rollouts_of(log: Log) -> Dataset | None:
    folder = log.folder / ROLLOUTS
    return open_dataset(str(folder)) if (folder / "data").is_dir() else None


def recorded_trials(log: Log, rollouts: Dataset) -> list[tuple[Trial, Episode]]:
    """Those that count, each with its recording."""
    episodes = {episode.index: episode for episode in rollouts.episodes}
    counted = [trial for trial in log.trials if trial.outcome != "repeat"]
    return [(trial, episodes[trial.episode]) for trial in counted if trial.episode in episodes]


def card_of(log: Log, policy: int = 0) -> Card | None:
    """None if that policy has gone. The folder of `topawr improve` may have moved, with its policies in it."""
    folder = Path(log.plan.paths[policy])
    if log.folder.resolve().parent.name in folder.parts and not folder.is_dir():
        within = folder.parts[folder.parts.index(log.folder.resolve().parent.name) + 1 :]
        folder = log.folder.resolve().parent.joinpath(*within)
    with suppress(TopawrError):
        return read_card(folder)
    return None


def demonstrations_of(card: Card) -> list[Episode]:
    """Those that the policy learned from, as far as they are on this disk."""
    episodes: list[Episode] = []
    for root, learned in ({card.root: card.episodes} | card.extra_episodes).items():
        with suppress(TopawrError):
            if root and (Path(root) / "meta/info.json").is_file():
                every = open_dataset(root).episodes
                episodes += [episode for episode in every if learned is None or episode.index in learned]
    return episodes
