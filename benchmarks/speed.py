"""The scorer's speed on a 20 s, 640×480 episode, with a random-weight Qwen3-VL. Both sides run in one go.

    python -m benchmarks.speed
    python -m benchmarks.speed --device cuda --shape 8b

With `--shape 8b` or `--alone` it leaves LeRobot out, and needs only torch and transformers.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks import random_qwen
from topawr.rewards.questions import ANSWERS, PROMPT, SUCCESS_QUESTIONS
from topawr.vlm.engine import Engine
from topawr.vlm.model import Query, Reel
from topawr.vlm.qwen3_vl import Qwen3VL

FRAMES = 40
WORDINGS = (
    "Pick up the red cube and put it on the green disc.",
    "Grab the red block and set it on the green circle.",
    "Lift the red cube and place it onto the green plate.",
    "After picking the red cube up, put it on the green disc.",
    "On the green disc, put the red cube once you have picked it up.",
    "The red cube should end up on the green disc.",
    "Make sure that the green disc has the red cube on it.",
)
# One token each, as in the real tokenizer.
WORDS = " ".join([*ANSWERS, *WORDINGS, *(q + "".join(answers) for q, answers, _ in SUCCESS_QUESTIONS.values())])


def seconds(runs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Medians after a warm-up. The runs take turns, so that a busy machine slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats + 1):
        for name, run in runs.items():
            started = time.perf_counter()
            run()
            if torch.accelerator.is_available():
                torch.accelerator.synchronize()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def make_engine(shape: str, device: str) -> Engine:
    tokens = random_qwen.tokenizer(WORDS)
    with torch.device(device):
        model = random_qwen.model(tokens, shape)
    # What the adapter reads of the processor, whose real class needs torchvision.
    processor = SimpleNamespace(
        tokenizer=tokens,
        video_processor=SimpleNamespace(
            temporal_patch_size=2, merge_size=2, patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3
        ),
        video_token="<|video_pad|>",
        video_token_id=model.config.video_token_id,
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
        apply_chat_template=partial(tokens.apply_chat_template, chat_template=random_qwen.TEMPLATE),
    )
    return Engine(Qwen3VL(model, processor, None))


def episode(engine: Engine, frames: np.ndarray, wordings: int = 1) -> np.ndarray:
    """All that `relabel` asks about an episode: every prefix, and the success questions."""
    video = tuple(range(len(frames))), tuple(np.arange(len(frames)) / 2)
    queries = [Query(*video, PROMPT.format(task=task), ANSWERS) for task in WORDINGS[:wordings]]
    queries += [Query(*video, text.format(task=WORDINGS[0]), *rest) for text, *rest in SUCCESS_QUESTIONS.values()]
    return engine.ask(Reel(frames), queries)[0]


def plain_forward(engine: Engine, frames: np.ndarray, batch: int = 1) -> Callable[[], object]:
    """The stock model on the whole video, with logits for the last token. Its inputs are made beforehand."""
    question = PROMPT.format(task=WORDINGS[0])
    ids = torch.tensor([engine.input_ids(np.arange(len(frames)) / 2, frames.shape[1:3], question)] * batch)
    pixels, grid = engine.family.patches(frames)
    inputs = {"input_ids": ids, "mm_token_type_ids": (ids == engine.family.placeholder_id).int() * 2}
    inputs |= {"pixel_values_videos": pixels.repeat(batch, 1), "video_grid_thw": grid.repeat(batch, 1)}
    inputs = {key: value.to(engine.model.device) for key, value in inputs.items()}
    return torch.inference_mode()(lambda: engine.model(**inputs, logits_to_keep=1, use_cache=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--shape", default="small", choices=random_qwen.SHAPES)
    parser.add_argument("--alone", action="store_true", help="leave LeRobot out")
    parser.add_argument("--no-drift", action="store_true", help="skip the float32 pass, which for 8b needs 45 GB")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--frames", type=int, default=FRAMES)
    options = parser.parse_args()

    frames = np.random.default_rng(0).integers(0, 256, (options.frames, 480, 640, 3), np.uint8)
    if torch.device(options.device).index:
        torch.accelerator.set_device_index(options.device)
    torch.set_default_dtype(torch.bfloat16 if options.no_drift else torch.float32)
    engine = make_engine(options.shape, options.device)
    torch.set_default_dtype(torch.float32)
    exact = episode(engine, frames)
    for parameter in engine.model.parameters():  # as loading does, this leaves the rotary frequencies in float32
        parameter.data = parameter.data.bfloat16()
    # Anew, so that a split which float32 forced is forgotten.
    engine = Engine(engine.family)
    drift = np.abs((episode(engine, frames) - exact) @ [1, -1]).max()
    if options.device == "cpu":
        engine = make_engine(options.shape, options.device)

    runs = {
        "one": lambda: episode(engine, frames),
        "seven": lambda: episode(engine, frames, 7),
        "plain": plain_forward(engine, frames),
        "pair": plain_forward(engine, frames, 2),
    }
    took = seconds(runs, options.repeats)
    size = sum(parameter.numel() for parameter in engine.model.parameters())
    where = torch.cuda.get_device_name() if options.device.startswith("cuda") else options.device
    print(f"Random weights, {size / 1e6:,.1f} million parameters, {engine.model.dtype}, {where}")
    print(f"An episode, decoding aside: {took['one']:.3f} s")
    print(f"One plain forward: {took['plain']:.3f} s; ours takes {took['one'] / took['plain']:.2f} times that")
    print(f"Seven wordings: {took['seven']:.3f} s, {took['seven'] / took['one']:.2f} times one")
    print(f"Two episodes in one batch: {took['pair'] / took['plain'] / 2:.2f} times the time of one after the other")
    if not options.no_drift:
        print(f"bfloat16 moves a margin by at most {drift:.3f} nats; the margins span {np.ptp(exact @ [1, -1]):.2f}")
    if options.shape == "small" and not options.alone:
        from benchmarks import speed_lerobot

        speed_lerobot.compare(options.device, options.repeats)


if __name__ == "__main__":
    main()
