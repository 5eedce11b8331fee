"""Each benchmark's data, metrics and published figures."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from topawr.data.profile import DatasetProfile
from topawr.research.audit.benchmarks import layouts, metrics
from topawr.support.errors import TopawrError, unknown_choice

# Those that TOPReward's and OpenGVL's authors have settings for.
_OXE = """
    asu_table_top austin_buds_dataset austin_sailor_dataset austin_sirius_dataset berkeley_autolab_ur5
    berkeley_fanuc_manipulation berkeley_mvp berkeley_rpt cmu_franka_exploration_dataset cmu_play_fusion cmu_stretch
    columbia_cairlab_pusht_real dlr_edan_shared_control dlr_sara_grid_clamp dlr_sara_pour fmb
    imperialcollege_sawyer_wrist_cam jaco_play kaist_nonprehensile nyu_door_opening_surprising_effectiveness
    nyu_franka_play_dataset nyu_rot_dataset stanford_hydra_dataset stanford_kuka_multimodal_dataset stanford_robocook
    taco_play tokyo_u_lsmo toto ucsd_kitchen_dataset ucsd_pick_and_place_dataset usc_cloth_sim utaustin_mutex
    utokyo_pr2_opening_fridge utokyo_pr2_tabletop_manipulation utokyo_saytap utokyo_xarm_bimanual
    utokyo_xarm_pick_and_place
"""


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[[metrics.Measured, str], float | None]
    lower_is_better: bool = False
    # By the reward's name in the paper.
    published: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Benchmark:
    title: str
    # The arXiv number of the paper with the published figures.
    paper: str
    # The first is its main one.
    metrics: tuple[Metric, ...]
    # Its datasets on the Hub. There are none if we cannot read them from there.
    repo_ids: tuple[str, ...] = ()
    open: Callable[[DatasetProfile], layouts.Part] = layouts.any_dataset
    # How many episodes the published figures rest on, if that is known.
    episodes: int | None = None
    # How our run may differ from the paper's.
    caveat: str = ""
    # What to do if it has no `repo_ids`.
    remedy: str = ""
    # Whether TOPReward is read as in its own paper: log P(True), at 15 prefixes.
    paper_voc: bool = False
    needs_wordings: bool = False

    def profiles(self, root: str | Path | None) -> list[DatasetProfile]:
        """A `root` is its one dataset, or holds a folder for each of several, as NAME or OWNER/NAME."""
        if root is None:
            if not self.repo_ids:
                raise TopawrError(f"{self.title} cannot be read from the Hub.", self.remedy)
            return [DatasetProfile(repo_id) for repo_id in self.repo_ids]
        if not (folder := Path(root).expanduser()).is_dir():
            raise TopawrError(f"{folder} is not a folder.", f"Give --root the folder that holds {self.title}.")
        places = {repo_id: (folder / repo_id, folder / repo_id.partition("/")[2]) for repo_id in self.repo_ids}
        found = [DatasetProfile(name, place) for name, both in places.items() for place in both if place.is_dir()]
        only = self.repo_ids[0] if len(self.repo_ids) == 1 else None
        return found or [DatasetProfile(only or "/".join(folder.resolve().parts[1:][-2:]), folder)]


def _voc(published: Mapping[str, float]) -> Metric:
    return Metric("VOC", metrics.voc, published=published)


BENCHMARKS = {
    "manirewardbench": Benchmark(
        "ManiRewardBench",
        "2602.19313",
        (_voc({"TOPReward with Qwen3-VL-8B": 0.945}),),
        tuple(f"ajyanggg/manirewardbench_{part}" for part in ("lerobot", "franka", "bimanual_yam", "single_yam")),
        episodes=497,
        caveat="The Hub may hold only a part of the paper's episodes.",
        paper_voc=True,
    ),
    "oxe": Benchmark(
        "Open X-Embodiment",
        "2602.19313",
        (_voc({"TOPReward with Qwen3-VL-8B": 0.857, "TOPReward with Molmo2-8B": 0.417}),),
        tuple(f"lerobot/{name}" for name in _OXE.split()),
        layouts.open_x_embodiment,
        caveat="The paper's choice of sets and episodes is not exactly this one.",
        paper_voc=True,
    ),
    "contextprogress": Benchmark(
        "ContextProgress-Bench",
        "2609.36684",
        (
            Metric(
                "progress error",
                metrics.progress_error,
                lower_is_better=True,
                published={
                    "Robo-Dopamine": 15.59,
                    "Robo-Dopamine, self-chained": 4.66,
                    "ProgressLM": 17.95,
                    "ProgressLM, self-chained": 16.70,
                    "VLAC-8B": 24.43,
                    "VLAC-8B, self-chained": 17.13,
                    "Robometer": 25.42,
                    "Robometer, self-chained": 11.39,
                    "Robometer, full compass loop": 9.3,
                    "TOPReward with Molmo2-4B": 30.95,
                    "TOPReward with Molmo2-4B, self-chained": 9.42,
                },
            ),
            _voc({"Robo-Dopamine": 0.74, "ProgressLM": 0.74, "VLAC-8B": 0.72, "Robometer": 0.53, "TOPReward": 0.56}),
        ),
        ("Sterzhang/ContextProgress-Bench",),
        layouts.context_progress,
        episodes=120,
        caveat="The paper's self-chained runs are given the true end of each step. Here compass has to find it.",
    ),
    "dnabench": Benchmark(
        "D&A-Bench",
        "2611.03622",
        (
            Metric(
                "τa",
                metrics.ranking,
                published={
                    "Describe & Assess": 0.67,
                    "Robometer": 0.56,
                    "RoboReward": 0.43,
                    "GVL": 0.27,
                    "TOPReward": 0.24,
                },
            ),
        ),
        caveat="The paper scores each of its 54 videos under 10 wordings.",
        remedy="We do not know its layout. Download memmelma/dnabench, list its videos in a CSV with the columns "
        "video, task and outcome, and give that folder as --root.",
    ),
    "roborewardbench": Benchmark(
        "RoboRewardBench",
        "2601.00675",
        (
            Metric(
                "grade error",
                metrics.grade_error,
                lower_is_better=True,
                published={"RoboReward-8B": 0.665, "GPT-5 mini": 0.691, "RoboReward-4B": 0.845, "Qwen3-VL-8B": 0.892},
            ),
        ),
        ("teetone/RoboReward",),
        layouts.roboreward,
        episodes=2831,
    ),
    "robormbench": Benchmark(
        "ROBORMBENCH",
        "2609.05401",
        (
            Metric(
                "crossing rate",
                metrics.crossing_rate,
                lower_is_better=True,
                published={"the best general VLM": 0.16, "the worst": 0.61},
            ),
            Metric("mean error", metrics.wording_error, lower_is_better=True),
        ),
        open=layouts.roboreward_or_any,
        episodes=2390,
        caveat="These are your wordings, not the paper's, so the figures are only a guide.",
        remedy="We know of no public copy of its wordings. Give --root a download of teetone/RoboReward, which has "
        "its videos, or a folder of videos with a CSV; and give --wordings.",
        needs_wordings=True,
    ),
}


def find_benchmark(name: str) -> Benchmark:
    """By its short name or its title, in any letter case and with any punctuation."""
    for short, benchmark in BENCHMARKS.items():
        if _letters(name) in (short, _letters(benchmark.title)):
            return benchmark
    raise unknown_choice("benchmark", name, BENCHMARKS)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
