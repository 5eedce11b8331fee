"""The sections of `topawr improve`: success, take-overs and time by round, and then each round's trials."""

from dataclasses import replace
from pathlib import Path

from topawr.rounds.folder import Folder
from topawr.rounds.rounds import best_round, finished_rounds, outlook
from topawr.ui import charts
from topawr.ui.page import Section
from topawr.ui.runs import evaluation_section
from topawr.ui.videos import Media


def rounds_sections(path: Path, media: Media | None) -> list[Section]:
    folder = Folder(path)
    rounds, first = finished_rounds(folder), folder.log(0)
    numbers = [played.round for played in rounds]
    shares = {
        "succeeded alone, in %": (numbers, [100 * played.successes / played.trials for played in rounds]),
        "needed a take-over, in %": (numbers, [100 * played.helped_trials / played.trials for played in rounds]),
    }
    content = {
        "rounds": rounds,
        "simulated": first and first.plan.conditions.simulated,
        "best": best_round(rounds) if rounds else None,
        "outlook": outlook(rounds)[1] if rounds else None,
        "chart": charts.line_chart(shares, "Round") if len(rounds) > 1 else None,
    }
    trials = [replace(evaluation_section(x.output_dir, media), title=f"Trials of round {x.round}") for x in rounds]
    return [Section("rounds", f"Rounds in {path.resolve().name}", content), *trials]
