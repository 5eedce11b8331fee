"""The recording of trials. Besides a demonstration's columns, it has the outcome, the take-overs and the round."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from topawr.data.interventions import INTERVENTION, ROUND
from topawr.data.outcomes import REWARD, SUCCESS
from topawr.data.writer import Features
from topawr.hardware.recorder import Frame, features_of
from topawr.policies.card import Card
from topawr.trials.attempt import Moment
from topawr.trials.recording import Recording

_PER_FRAME = {
    INTERVENTION: {"dtype": "bool", "shape": [1], "names": None},
    ROUND: {"dtype": "int64", "shape": [1], "names": None},
}


class Rollouts(Recording):
    _despite_a_loss = "The trials still count."

    def __init__(
        self, folder: Path, card: Card, robot_type: str, names: Mapping[str, Sequence[str]], round_index: int = 0
    ) -> None:
        super().__init__(folder, card, robot_type, names)
        self._round = round_index

    def keep_trial(self, success: bool, credit: float) -> int | None:
        return self.keep({SUCCESS: success, REWARD: credit})

    def _features(self, cameras: Mapping[str, tuple[int, int]]) -> Features:
        return features_of(cameras, {SUCCESS: ["success"], REWARD: ["reward"], **self._names}) | _PER_FRAME

    def _frame(self, moment: Moment) -> Frame:
        return {**super()._frame(moment), SUCCESS: 0, REWARD: 0, INTERVENTION: moment.intervening, ROUND: self._round}
