"""Runs the remaining trials of a plan: on an arm, in the simulator or in an environment."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.commands.preflight import Preflight, load_judge
from topawr.hardware.faults import Stop
from topawr.hardware.leader_check import check_leaders
from topawr.hardware.profile import Rig
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant, wanted_cameras
from topawr.support.console import note, progress_bar, warn
from topawr.support.errors import TopawrError
from topawr.trials.judge import Judge
from topawr.trials.plan import ROLLOUTS, Log
from topawr.trials.stations.operator import Operator

if TYPE_CHECKING:
    from topawr.policies.planner import Planner
    from topawr.trials.rollouts import Rollouts
    from topawr.trials.stations.environment import Environment
    from topawr.trials.stations.station import Station

# How many simulated arms run at once.
_SIM_BATCH = 25


@dataclass(frozen=True)
class TrialRun:
    """What all kinds of run share. LeRobot and torch are imported only once the input is known to be good."""

    log: Log
    entrants: list[Entrant]
    card: Card
    record: bool
    round_index: int
    device: str | None
    resources: ExitStack

    def in_simulator(self, helped: bool) -> None:
        from topawr.trials.stations.simulator import SimStation, require_simulator

        for entrant in self.entrants:
            require_simulator(entrant)
        judge = self._judge()
        wanted = [*wanted_cameras(self.entrants), *(judge.cameras if judge else ())]
        seed = self.log.plan.conditions.seed
        self._in_batches(lambda: SimStation(self.card, seed, wanted, self.record, helped), _SIM_BATCH, judge)

    def in_environment(self, environment: "Environment", success_reward: float | None) -> None:
        from topawr.trials.batches import ticks_allowed
        from topawr.trials.stations.environment import EnvStation

        judge = self._judge()
        environment.require_cameras(judge.cameras if judge else ())
        with_pictures = bool(self.record or judge or wanted_cameras(self.entrants))
        vectors = {key: size for entrant in self.entrants for key, size in entrant.vectors.items()}
        names = environment.names(self.card, vectors)

        def new_station() -> EnvStation:
            engine = environment.engine(ticks_allowed(self.log, self.card.fps), vectors, with_pictures, self.resources)
            return EnvStation(engine, environment.config.type, names, self.log.plan.conditions.seed, success_reward)

        self._in_batches(new_station, environment.batch_size, judge)

    def on_arm(
        self,
        rig: Rig,
        operator: Operator,
        mapping: Mapping[str, str],
        recorded_with: str | Path | None,
        teleop_port: str | Path | None,
    ) -> None:
        judge = self._judge()
        # --yes agrees to the trials. It cannot vouch that the arm lies at rest.
        preflight = Preflight.of_arm(rig, operator.confirms, self.resources)
        checkup = preflight.checkup
        leaders = check_leaders(checkup, teleop_port) if teleop_port else {}
        preflight.check_cameras(self.entrants, judge, mapping)
        checkup.require_fine()
        preflight.check_policies(self.entrants, recorded_with, self.device)
        checkup.require_fine()
        operator.require_presence()

        from topawr.trials.session import Session
        from topawr.trials.stations.arm import ArmStation

        conditions, units, pilots = self.log.plan.conditions, preflight.units, preflight.pilots
        assert units
        station = ArmStation(
            checkup, self.card, units, operator, conditions.judge, conditions.seed, self.log.folder, leaders
        )
        for finding in checkup.findings:
            if finding.remedy:
                warn(f"{finding.message} {finding.remedy}")
        names = ", ".join(entrant.name for entrant in self.entrants)
        moving = f"{rig.joints.noun.capitalize()} on {checkup.port} will now move, running {names}."
        leading = f" The leader on {' and '.join(leaders)} will move with it, by its own motors." if leaders else ""
        if not operator.agrees(f"{moving}{leading} Are people and objects out of the way?"):
            raise TopawrError("The arm was not moved.", "Run the command again when it is safe.")
        session = Session(self.log, station, pilots, self.card.fps, self._begin(station), judge)
        ask = partial(operator.outcome, self.card.rubric, lambda: None)
        try:
            with station:
                session.run()
        except Stop:
            if session.unjudged and operator.present and "operator" in self.log.plan.conditions.judge:
                with suppress(Stop, KeyboardInterrupt):
                    note("The last trial was cut short. If you stopped it because of the policy, it is a failure.")
                    session.amend(ask())
            raise
        with suppress(Stop, KeyboardInterrupt):
            if session.can_undo and operator.wants_undo():
                session.undo(ask)

    def _in_batches(self, new_station: Callable[[], "Station"], size: int, judge: Judge | None) -> None:
        from topawr.trials.batches import Batches

        first, planners = new_station(), self._planners()
        batches = Batches(self.log, [first], new_station, size, planners, self.card.fps, self._begin(first), judge)
        with progress_bar("Trials", len(self.log.remaining())) as advance:
            batches.run(advance)

    def _planners(self) -> list[tuple["Planner", str]]:
        from topawr.policies.planner import Checkpoint
        from topawr.support.devices import choose_device

        device = choose_device(self.device)
        return [(Checkpoint(entrant.folder, device), entrant.card.task) for entrant in self.entrants]

    def _judge(self) -> Judge | None:
        return load_judge(self.log.plan.conditions.judge, self.card, self.device)

    def _begin(self, station: "Station") -> "Rollouts | None":
        """Saves the plan, and starts the recorder."""
        from topawr.trials.rollouts import Rollouts

        self.log.save_plan()
        if not self.record:
            return None
        rollouts = Rollouts(self.log.folder / ROLLOUTS, self.card, station.robot_type, station.names, self.round_index)
        self.resources.callback(rollouts.close)
        return rollouts
