"""The learning half of a round of `topawr improve`: label the new episodes, and train on all that there is."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from topawr.commands.relabel import relabel
from topawr.commands.train import as_settings, train
from topawr.data.choose import as_ranges, choose_episodes
from topawr.data.dataset import Dataset, open_dataset
from topawr.data.episode import Episode
from topawr.data.profile import dataset_profile
from topawr.labels.file import find_labels, label_folder, label_path, read_labels
from topawr.labels.foreign import is_foreign
from topawr.labels.match import read_labelled
from topawr.labels.outcomes import stated_outcomes
from topawr.policies.checkpoint import saved_steps
from topawr.policies.entrants import Entrant
from topawr.rewards.registry import WITHOUT_GPU
from topawr.rounds.folder import DEMONSTRATIONS, Folder, Setup, recipe_of
from topawr.rounds.labels import same_reward
from topawr.rounds.length import Length, round_length
from topawr.rounds.weak_spot import WeakSpot, weak_spot
from topawr.support import workspace
from topawr.support.console import note, quiet
from topawr.support.errors import TopawrError
from topawr.training.recipe import Recipe, load_recipe
from topawr.training.request import LEROBOT_DEFAULTS

# The name of the labels that `improve` makes of the demonstrations, if their own will not do.
_OWN_LABELS = "topawr-improve"
# A short run that only times the device. It uploads, logs and holds out nothing.
_REHEARSAL = {"steps": 10, "weighting.method": "uniform", "dataset.extra": [], "dataset.validation": 0, "eval_steps": 0}
_REHEARSAL |= {"wandb.enable": False, "trackio.enable": False, "policy.push_to_hub": False, "env": None}
_REHEARSAL |= {"compile": False, "dataset.marks": False}
_REHEARSED_EPISODES = 3
_FIXED = ("policy.path", "policy.type", "output_dir", "recipe", "resume")


@dataclass(frozen=True)
class Learner:
    folder: Folder
    # The policy that the rounds began with.
    first: Entrant
    setup: Setup
    server: str | None = None
    device: str | None = None

    def check(self, with_data: bool) -> None:
        """Raises if the settings are wrong, or the demonstrations cannot be found."""
        if fixed := next((x for x in self.setup.settings if x.partition("=")[0] in _FIXED), None):
            raise TopawrError(
                f"improve sets '{fixed}' itself.", "Use --policy for the policy, and --out for the folder."
            )
        if self.recipe and with_data:
            _ = self._demonstrations
        if self.setup.anew and not recipe_of(self.first.folder):
            raise TopawrError("topawr did not train this policy, so it cannot train it anew.", "Leave out --anew.")

    def weak_spot(self, index: int) -> WeakSpot | None:
        log, rollouts = self.folder.log(index), self.folder.rollouts(index)
        if not (log and rollouts) or all(trial.succeeded or trial.outcome == "repeat" for trial in log.trials):
            return None
        return weak_spot(log, rollouts, self.label(rollouts), self.demo_labels)

    def train(self, index: int, best: Path) -> None:
        """Round `index`'s policy, from the data of all earlier rounds. `best` is the best checkpoint so far."""
        run = self.folder.policy(index)
        if saved_steps(run):
            train(None, *self._device_setting, resume=run)
            return
        shutil.rmtree(run, ignore_errors=True)  # it was stopped before its first checkpoint
        new = self.folder.new_data(index, self.setup.remedy)
        if not new and self.setup.remedy != DEMONSTRATIONS:
            raise TopawrError(f"No trial in {self.folder.path} was recorded.", "Free some space, and begin again.")
        for root in new:
            self.label(root)
        length = self.length(sum(episode.length for root in new for episode in open_dataset(str(root)).episodes))
        fixed = {
            "dataset.episodes": self._episodes,
            "dataset.labels": self.demo_labels.resolve(),
            "dataset.extra": [*self.recipe.dataset.extra, *(root.resolve() for root in new)],
            "steps": length.steps,
            "seed": self.recipe.seed + index,
            "output_dir": run,
        }
        fixed |= {} if length.is_anew else {"policy.path": best.resolve()}
        train(self._first_recipe, *self._layers, *as_settings(fixed), *self._device_setting)

    def length(self, new_frames: int) -> Length:
        """What the user has set stays as it is."""
        frames = new_frames + sum(episode.length for episode in choose_episodes(self._demonstrations, self._episodes))
        first_steps, anew = load_recipe(self._first_recipe, [])[1].steps, self.setup.anew
        if anew is None and not self._can_begin_anew:
            anew = False
        if any(setting.startswith("steps=") for setting in self.setup.settings):
            return Length(self.recipe.steps, self.recipe.steps >= first_steps if anew is None else anew)
        return round_length(first_steps, frames / self.recipe.batch_size, self.seconds_per_step, anew)

    @cached_property
    def seconds_per_step(self) -> float:
        """On this machine. A fault that would end the round's training shows here, before any trial."""
        examples = choose_episodes(self._demonstrations, self.recipe.dataset.episodes)[:_REHEARSED_EPISODES]
        with TemporaryDirectory(dir=self.folder.path) as scratch, quiet():
            values = _REHEARSAL | {"output_dir": Path(scratch, "run"), "policy.path": self.first.folder.resolve()}
            values |= {"dataset.episodes": [episode.index for episode in examples]}
            values["preload_frames"] = bool(self.recipe.image_size)  # a long run keeps small pictures in memory
            (run,) = train(self._first_recipe, *self._layers, *as_settings(values), *self._device_setting).runs
        assert run.seconds_per_step
        return run.seconds_per_step

    @property
    def _can_begin_anew(self) -> bool:
        """Not if the first policy was itself trained on from another, which may be gone."""
        return bool(recipe_of(self.first.folder)) and not {"path", "pretrained_path"} & self.recipe.policy.keys()

    @property
    def _device_setting(self) -> list[str]:
        return list(as_settings({"device": self.device} if self.device else {}))

    def label(self, root: Path) -> Path:
        """Of a round's rollouts or demonstrations. Returns the label file."""
        path, wanted = label_path(root), read_labels(self.demo_labels).settings
        if not (path.is_file() and read_labels(path).settings.shares_scale(wanted)):
            relabel(root, check=False, **self._reward())
            demos = self._demonstrations  # they, not these, stay the default of `train`
            workspace.remember("labels", self.demo_labels, demos.repo_id, demos.root, demos.simulated)
        return path

    @cached_property
    def recipe(self) -> Recipe:
        return load_recipe(self._first_recipe, self._layers)[1]

    @cached_property
    def demo_labels(self) -> Path:
        """The first policy's, if they have the new episodes and rollouts can be measured in the same way. Else ours."""
        data, demos = self.recipe.dataset, self._demonstrations
        new = demos.episodes[-1:] if data.episodes is None else self._new_episodes
        named, folder = Path(data.labels or "").expanduser(), label_folder(demos)
        moved = label_path(folder).with_stem(named.stem) if named.stem else None
        files = [x for x in (named, moved, label_path(folder, _OWN_LABELS), find_labels(demos)) if x and x.is_file()]
        rewards = {path: reward for path in files if (reward := same_reward(path))}
        for path in rewards:
            if len(read_labelled(path, new).measurements) == len(new):
                return path
        options: dict[str, Any] = {"name": _OWN_LABELS, "episodes": self._episodes, "device": self.device}
        if files and not is_foreign(files[0]):  # what the user or an export has said, new labels could not know
            stated = stated_outcomes(demos, None, read_labelled(files[0], demos.episodes))
            options["outcomes"] = {index: stated.values[index] for index in stated.given} or None
        if rewards:
            path, reward = next(iter(rewards.items()))
            # Only the default reward gets a witness.
            options |= reward | {"server": self.server} | ({"reward": None} if read_labels(path).witness else {})
        else:
            note("The rounds need progress labels that new episodes can share, so the fitted reward learns them now.")
            options |= {"reward": WITHOUT_GPU, "together_with": data.extra}
        return relabel(demos.repo_id, root=demos.root, **options).path

    @cached_property
    def _new_episodes(self) -> list[Episode]:
        """Those that were recorded after the first policy was trained, unless the user chooses the episodes."""
        if any(setting.startswith("dataset.episodes=") for setting in self.setup.settings):
            return []
        demos, total = self._demonstrations, self.first.card.total_episodes
        last = choose_episodes(demos, self.recipe.dataset.episodes)[-1].index
        new = [episode for episode in demos.episodes if episode.index > last and episode.index >= total]
        if new and not total:  # an older card cannot tell new episodes from those that the user left out
            every = as_ranges(episode.index for episode in demos.episodes)
            note(f"The rounds use only the first policy's episodes. For all of them, add dataset.episodes={every}.")
            return []
        if new:
            note(f"The demonstrations have new episodes, and the rounds use them: {as_ranges(x.index for x in new)}.")
        return new

    @property
    def _episodes(self) -> str:
        chosen = choose_episodes(self._demonstrations, self.recipe.dataset.episodes)
        return as_ranges(episode.index for episode in (*chosen, *self._new_episodes))

    def _reward(self) -> dict[str, Any]:
        return (same_reward(self.demo_labels) or {}) | {"server": self.server, "device": self.device}

    @cached_property
    def _demonstrations(self) -> Dataset:
        data = self.recipe.dataset
        try:
            profile = dataset_profile(data.repo_id, data.root)
            return open_dataset(profile.repo_id, profile.root)
        except TopawrError as error:
            remedy = "Each round trains on the demonstrations too. Say where they are, with dataset.root=FOLDER."
            raise TopawrError(error.cause, remedy) from error

    @property
    def _first_recipe(self) -> Path | str:
        return recipe_of(self.first.folder) or LEROBOT_DEFAULTS

    @cached_property
    def _layers(self) -> list[str]:
        """What a round changes in the first policy's recipe, and then the user's settings."""
        first, entrant = load_recipe(self._first_recipe, [])[1], self.first
        root, given = first.dataset.root or entrant.card.root, {item.partition("=")[0] for item in self.setup.settings}
        changes = {
            "dataset.repo_id": first.dataset.repo_id or entrant.card.repo_id,
            # On another machine, LeRobot's home or the Hub may have it.
            "dataset.root": root if Path(root).is_dir() and "dataset.repo_id" not in given else None,
            "dataset.inputs": first.dataset.inputs or [*entrant.vectors, *entrant.cameras],
            "weighting.method": "prune",
            "weighting.target_ess": None,
            "baseline": False,
            "device": None,
        }
        return [*as_settings(changes), *self.setup.settings]
