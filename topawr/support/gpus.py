"""An NVIDIA GPU that this install of torch cannot use: what was found, and how to mend it."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from topawr.support.console import warn
from topawr.support.errors import TopawrError

_PCI = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY = "0x10de", "0x03"
# The oldest driver for each major version of CUDA.
_DRIVERS = {12: 525, 13: 580}
# torch's builds, the best first: CUDA's major version, and the lowest and highest compute capability.
_BUILDS = {"cu130": (13, 7.5, 99.0), "cu126": (12, 5.0, 9.0)}


@dataclass(frozen=True)
class Gpu:
    name: str
    # Empty if no driver answers.
    driver: str = ""
    # NVIDIA's number for a GPU's generation, such as 8.6. Old drivers do not report it.
    capability: float | None = None


def usable_gpus() -> list[int]:
    """torch also calls a GPU available that it has no code for, and then fails at the first operation."""
    import torch

    numbers = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    if not numbers or torch.version.hip or not (built := torch.cuda.get_arch_list()):
        return list(numbers)
    return [n for n in numbers if any(_runs_on(code, torch.cuda.get_device_capability(n)) for code in built)]


def gpu_fault() -> TopawrError | None:
    """None if torch can use a GPU, if there is none, or if the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (gpus := _listed()) or usable_gpus():
        return None
    import torch

    gpu, cuda = max(gpus, key=lambda listed: listed.capability or 0), torch.version.cuda
    if not gpu.driver:
        return TopawrError(
            "This machine has an NVIDIA GPU, but no driver answers for it.",
            f"Install NVIDIA's driver, {_DRIVERS[13]} or newer, and restart. In Docker, add --gpus all.",
        )
    needed = _DRIVERS.get(int(cuda.split(".")[0]), 0) if cuda else 0
    capability = divmod(round(gpu.capability * 10), 10) if gpu.capability else None
    if not cuda:
        why = "is built for the CPU only"
    elif capability and not any(_runs_on(code, capability) for code in torch.cuda.get_arch_list()):
        why = f"has no code for its generation (compute capability {gpu.capability})"
    elif int(gpu.driver.split(".")[0]) < needed:
        why = f"is built for CUDA {cuda}, which needs driver {needed} or newer"
    else:
        return TopawrError(
            f"Found {gpu.name} with driver {gpu.driver}, but torch {torch.__version__} cannot start CUDA on it.",
            "Restart the machine, and check that CUDA_VISIBLE_DEVICES is unset or names this GPU.",
        )
    return TopawrError(f"Found {gpu.name} with driver {gpu.driver}, but torch {torch.__version__} {why}.", _fix(gpu))


@cache
def _warn_once() -> None:
    if fault := gpu_fault():
        warn(f"{fault.cause} So the work goes to the CPU, which is much slower.\n{fault.remedy}")


def check_device(wanted: str | None) -> None:
    """Before any download: warns that the default will be the CPU, or refuses a GPU that was asked for.

    Where there is no NVIDIA GPU it is quick, since torch is not imported.
    """
    if wanted is None:
        _warn_once()
    elif wanted.startswith("cuda") and (fault := gpu_fault()):
        raise fault


def _runs_on(code: str, capability: tuple[int, int]) -> bool:
    """sm_86 runs on 8.6 to 8.9. compute_86 is compiled when it is used, so it runs on 8.6 and all later ones."""
    kind, _, number = code.partition("_")
    built = divmod(int(number.rstrip("af")), 10)
    return built <= capability and (kind == "compute" or built[0] == capability[0])


def _fix(gpu: Gpu) -> str:
    # Where a driver is too old to say, the build for old gpus is the safer one.
    capability, driver = gpu.capability or 5.0, int(gpu.driver.split(".")[0])
    fitting = {name: _DRIVERS[cuda] for name, (cuda, low, high) in _BUILDS.items() if low <= capability <= high}
    if not fitting:
        return "No build of torch runs on so old a GPU. Choose the device cpu to silence this."
    build = next((name for name, least in fitting.items() if least <= driver), next(iter(fitting)))
    wanted = [f"{name}=={version(name).partition('+')[0]}+{build}" for name in ("torch", "torchvision")]
    # uv knows where each build is published, and also installs into an environment that has no pip.
    words = ["uv", "pip", "install", "--python", sys.executable, f"--torch-backend={build}", *wanted]
    line = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    update = f"Update NVIDIA's driver to {fitting[build]} or newer. " if driver < fitting[build] else ""
    return f"{update}Install the build of torch for it (`pip install uv` gives uv): {line}"


def _listed() -> list[Gpu]:
    rows = _query("name,driver_version,compute_cap") or _query("name,driver_version")
    gpus = []
    for name, driver, *capability in (row for row in rows if len(row) > 1 and row[1].replace(".", "").isdigit()):
        gpus.append(Gpu(name, driver))
        with suppress(IndexError, ValueError):
            gpus[-1] = Gpu(name, driver, float(capability[0]))
    return gpus or [Gpu("GPU") for device in _PCI.glob("*") if _is_nvidia_display(device)]


def _query(fields: str) -> list[list[str]]:
    """From the driver's own program, which does not depend on torch."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip().split(", ") for line in done.stdout.splitlines()]


def _is_nvidia_display(device: Path) -> bool:
    with suppress(OSError):
        return (device / "vendor").read_text().strip() == _NVIDIA and (device / "class").read_text()[:4] == _DISPLAY
    return False
