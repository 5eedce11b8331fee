"""The plain scorer: the model's own processor and one stock forward pass for each prefix."""

import re

import numpy as np
import torch

from topawr.vlm.family import Family
from topawr.vlm.smolvlm import HEADER, SmolVLM


def inputs(family: Family, frames: np.ndarray, indices: list[int], fps: float, text: str) -> dict:
    """For an open user turn with these frames of a video, then `text`."""
    processor = family.processor
    turn = [{"role": "user", "content": [{"type": "video"}, {"type": "text", "text": text}]}]
    prompt = processor.apply_chat_template(turn, tokenize=False)
    prompt = prompt[: prompt.index(text) + len(text)]
    prompt = prompt.replace("<|vision_start|><|video_pad|><|vision_end|>", "<|video_pad|>")
    metadata = {"fps": fps, "frames_indices": list(indices), "total_num_frames": indices[-1] + 1}
    video = torch.from_numpy(frames).permute(0, 3, 1, 2)
    made = processor(
        text=[prompt], videos=[[video]], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt"
    )
    if not isinstance(family, SmolVLM):
        return dict(made)
    spelled = re.sub(r"You are provided .*? video\.\n", HEADER, processor.tokenizer.decode(made["input_ids"][0]))
    ids = processor.tokenizer(spelled, add_special_tokens=False, return_tensors="pt")["input_ids"]
    return {"input_ids": ids, "pixel_values": made["pixel_values"]}


@torch.inference_mode()
def logprobs(family: Family, frames: np.ndarray, indices: list[int], fps: float, question: str, answers) -> np.ndarray:
    """(prefixes, answers), for answers of one token."""
    tokens = [family.processor.tokenizer(answer, add_special_tokens=False)["input_ids"] for answer in answers]
    rows = []
    for end in range(family.frames_per_block, len(frames) + 1, family.frames_per_block):
        given = inputs(family, frames[:end], indices[:end], fps, question)
        logits = family.model(**{k: v.to(family.model.device) for k, v in given.items()}, logits_to_keep=1).logits
        rows.append([float(logits[0, -1].float().log_softmax(-1)[token]) for (token,) in tokens])
    return np.array(rows)
