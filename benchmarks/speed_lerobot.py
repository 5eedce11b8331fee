"""The rows of `benchmarks.speed` that need LeRobot. Each side has its own process, so that its memory is its own."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks import footage, random_qwen
from benchmarks.speed import FRAMES, WORDINGS, WORDS, seconds

REPO_ID = "benchmark/episode"


def compare(device: str, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        model, root = random_qwen.save(Path(scratch) / "model", words=WORDS), Path(scratch) / "dataset"
        in_own_process(_record, root)
        theirs, ours = (in_own_process(side, model, root, device) for side in (_stock, _ours))
        print(f"Stock LeRobot's scorer: {theirs[0]:.1f} s, {theirs[1]:.2f} GB; ours: {ours[0]:.2f} s, {ours[1]:.2f} GB")
        print(f"  {theirs[0] / ours[0]:.0f} times faster, with {ours[1] / theirs[1]:.2f} of the peak memory")
        _same_prefixes(model, root, device, repeats)


def in_own_process[T](function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _record(root: Path) -> None:
    """With LeRobot's own writer and its default codec."""
    from lerobot.datasets import LeRobotDataset

    features = {footage.CAMERA: {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}}
    dataset = LeRobotDataset.create(
        REPO_ID, 30, features, root=root, streaming_encoding=True, encoder_drop_on_full=False
    )
    for frame in footage.moving_picture(600, 480, 640):
        dataset.add_frame({footage.CAMERA: frame, "task": WORDINGS[0]})
    dataset.save_episode()
    dataset.finalize()


def _stock_model(model: Path, device: str):
    from lerobot.rewards.topreward.configuration_topreward import TOPRewardConfig
    from lerobot.rewards.topreward.modeling_topreward import TOPRewardModel

    config = TOPRewardConfig(vlm_name=str(model), device=device, image_key=footage.CAMERA)
    return TOPRewardModel(config).to(device).eval()


def _stock(model: Path, root: Path, device: str) -> tuple[float, float]:
    from lerobot.datasets import LeRobotDataset
    from lerobot.rewards.factory import make_frame_scorer

    scorer, dataset = make_frame_scorer(_stock_model(model, device)), LeRobotDataset(REPO_ID, root=root)
    started = time.perf_counter()
    scorer.score_episode(dataset, 0)
    return time.perf_counter() - started, footage.peak_gigabytes()


def _ours(model: Path, root: Path, device: str) -> tuple[float, float]:
    """From the file to the measurement, with no warm-up and no overlap with another episode."""
    from topawr.data.dataset import open_dataset
    from topawr.rewards.method import Extras
    from topawr.rewards.models import Models, Options
    from topawr.rewards.registry import find_scorer

    scorer, (episode,) = (
        find_scorer("topreward", Models(Options(model, device=device))),
        open_dataset(str(root)).episodes,
    )
    assert scorer.vlm
    started = time.perf_counter()
    scorer.measure_video(scorer.watch_file(episode.footage(footage.CAMERA), episode.task), Extras(), lambda share: None)
    return time.perf_counter() - started, footage.peak_gigabytes()


def _same_prefixes(model: Path, root: Path, device: str, repeats: int) -> None:
    from lerobot.rewards.factory import make_frame_scorer

    from benchmarks.speed import episode
    from topawr.data.dataset import open_dataset
    from topawr.vlm.loading import find_model

    frames = open_dataset(str(root)).episodes[0].footage(footage.CAMERA).read(range(0, 15 * FRAMES, 15))
    scorer, engine = make_frame_scorer(_stock_model(model, device)), find_model(model, device).load()
    video, values = torch.from_numpy(frames).permute(0, 3, 1, 2)[None], {}

    @torch.inference_mode()
    def theirs() -> None:
        prefixes = ({footage.CAMERA: video[:, :end], "task": WORDINGS[0]} for end in range(2, FRAMES + 1, 2))
        values["theirs"] = [scorer.model.compute_log_probability(scorer.preprocessor(x)).item() for x in prefixes]

    took = seconds(
        {"theirs": theirs, "ours": lambda: values.update(ours=episode(engine, frames)[:, 0])}, min(3, repeats)
    )
    print(f"LeRobot's model on the same {FRAMES // 2} prefixes: {took['theirs']:.2f} s; ours: {took['ours']:.2f} s")
    difference = np.abs(values["ours"] - values["theirs"]).max()
    print(f"  {took['theirs'] / took['ours']:.1f} times faster; the values differ by at most {difference:.0e} nats")
