"""A pretend CUDA or MPS device. It computes on the CPU, and raises where the real one would refuse a tensor.

A tensor is on it if its storage has a tag. This says nothing of kernels, CUDA's autocast or memory.
It changes torch for good, so it needs a process of its own.
"""

import threading
from types import SimpleNamespace

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_BYTES = 24 * 10**9
# These take tensors from two devices, or only look at a tensor.
_MAY_MIX = {"copy_", "_foreach_copy_", "__set__", "_has_compatible_shallow_copy_type", "is_set_to", "__setitem__"}
_INDEXING = {"__getitem__", "__setitem__"}


def _is_on(tensor):
    return getattr(tensor.untyped_storage(), "pretend", False)


def _tensors(content):
    return [x for x in tree_leaves(content) if isinstance(x, Tensor) and not x.is_meta and not x.is_sparse]


class Device(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        given = _tensors((args, kwargs))
        is_on = any(map(_is_on, given))
        if name == "__get__" and is_on:
            answers = {"device": torch.device(self.kind, 0), "is_cpu": False, f"is_{self.kind}": True}
            if (attribute := getattr(function.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if name in ("to", "cpu", "cuda") and given:
            return self._moved(name, args, kwargs)
        if name == "pin_memory":
            return args[0]
        kwargs.pop("pin_memory", None)
        if name in ("_parse_to", "device", "untyped_storage"):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and is_on:
            raise TypeError(f"can't convert {self.kind}:0 device type tensor to numpy")
        if kwargs.get("device") is not None:
            is_on = self._is_it(kwargs["device"])
            kwargs["device"] = "cpu" if is_on else kwargs["device"]
            result = function(*args, **kwargs)
            if any(result is x for x in given) or name in ("as_tensor", "asarray"):
                result = result.clone()
        else:
            self._require_one_device(name, args, given)
            result = function(*args, **kwargs)
            if name in _MAY_MIX:
                return result
        if is_on and kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a '{self.kind}' device type for generator but found 'cpu'")
        return self._tagged(result) if is_on else result

    def _require_one_device(self, name, args, given):
        if name in _INDEXING:  # indices on the CPU serve any tensor
            if not _is_on(args[0]) and any(_is_on(x) and x.ndim for x in _tensors(args[1])):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
        elif name not in _MAY_MIX and any(map(_is_on, given)) and any(x.ndim and not _is_on(x) for x in given):
            raise RuntimeError(
                f"Expected all tensors of {name} to be on the same device, but found {self.kind} and cpu"
            )

    def _moved(self, name, args, kwargs):
        tensor, *others = args
        if name == "to":
            copies = kwargs.pop("copy", False)
            device, dtype, _, layout = torch._C._nn._parse_to(*others, **kwargs)
            if others and isinstance(others[0], Tensor) and _is_on(others[0]):
                device = self.kind
        else:
            device, dtype, layout, copies = name, None, None, False
        if device is not None and torch.device(device).type == "meta":
            return tensor.to("meta", dtype)
        is_on = _is_on(tensor) if device is None else self._is_it(device)
        copies = copies or is_on != _is_on(tensor)
        result = tensor.to(dtype=dtype or tensor.dtype, copy=copies, memory_format=layout or torch.preserve_format)
        return self._tagged(result) if is_on else result

    def _is_it(self, device):
        kind = self.kind if isinstance(device, int) else torch.device(device).type
        if kind not in (self.kind, "cpu", "meta"):
            raise RuntimeError(f"There is no {kind} device here")
        return kind == self.kind

    def _tagged(self, result):
        for tensor in _tensors(result):
            if self.kind == "mps" and tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
            tensor.untyped_storage().pretend = True
        return result


def install(kind):
    """From now on this process has that device, in all its threads."""
    answers = {"is_available": True, "device_count": 1, "manual_seed": None, "empty_cache": None, "synchronize": None}
    answers["get_rng_state"] = torch.zeros(16, dtype=torch.uint8)
    if kind == "cuda":
        answers |= dict.fromkeys(["set_device", "manual_seed_all", "set_rng_state", "_lazy_init"])
        answers |= dict.fromkeys(["current_device", "memory_reserved", "memory_allocated"], 0)
        answers |= {"is_bf16_supported": True, "is_current_stream_capturing": False, "get_arch_list": ["sm_89"]}
        answers |= {"get_device_capability": (8, 9), "get_device_name": "pretend", "mem_get_info": (_BYTES, _BYTES)}
        answers["get_device_properties"] = SimpleNamespace(total_memory=_BYTES, major=8, minor=9, name="pretend")
    else:
        answers |= {"recommended_max_memory": _BYTES, "current_allocated_memory": 0, "driver_allocated_memory": 0}
        torch.backends.mps.is_available = torch.backends.mps.is_built = lambda: True
        torch.backends.mps.is_macos_or_newer = lambda *_: True
    torch.accelerator.current_accelerator = lambda **_: torch.device(kind)
    torch.accelerator.current_stream = lambda *_: SimpleNamespace(is_capturing=lambda: False)
    for name, answer in answers.items():
        setattr(getattr(torch, kind), name, lambda *_, answer=answer, **__: answer)

    def opened(file, framework, device="cpu", real=safetensors.torch.safe_open, **options):
        return real(file, framework, "cpu", **options)  # its own way to a GPU needs the driver

    safetensors.torch.safe_open = opened

    def run(thread, run=threading.Thread.run):
        with Device(kind):
            run(thread)

    threading.Thread.run = run
    Device(kind).__enter__()
