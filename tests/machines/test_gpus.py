"""GPUs that torch cannot use. There is no GPU: a script stands in for nvidia-smi, and torch is told what it sees."""

import os

import pytest
import torch

import topawr
from topawr.support import gpus
from topawr.support.devices import choose_device, is_out_of_memory, own_device
from topawr.support.errors import TopawrError

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def make(listed, cuda="13.2", seen=()):
        """`listed` is what nvidia-smi prints, and `seen` the capability of each GPU that torch calls available."""
        script = tmp_path / "nvidia-smi"
        refusal = 'case "$1" in *compute_cap*) exit 2;; esac' if listed.count(",") == 1 else ""
        script.write_text(f"#!/bin/sh\n{refusal}\necho '{listed}'\nexit {0 if listed else 9}")
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(gpus, "_PCI", tmp_path / "pci")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(seen))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(seen))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: seen[number])
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13 if cuda else [])

    gpus._warn_once.cache_clear()
    yield make
    gpus._warn_once.cache_clear()


@pytest.mark.parametrize(
    ("listed", "cuda", "seen", "cause", "build", "driver"),
    [
        ("RTX 4060, 581.15, 8.9", None, (), "for the CPU only", "cu130", None),
        ("RTX 3060, 560.94, 8.6", None, (), "for the CPU only", "cu126", None),
        ("RTX 3090, 550.54.15, 8.6", "13.2", (), "needs driver 580", "cu126", None),
        ("GTX 1080, 580.65.06, 6.1", "13.2", [(6, 1)], "no code for its generation", "cu126", None),
        ("RTX 5090, 570.86, 12.0", "13.2", (), "needs driver 580", "cu130", 580),
        ("GTX 1070, 470.256.02", "13.2", (), "needs driver 580", "cu126", 525),
    ],
)
def test_the_cause_and_the_build_that_fits_are_named(listed, cuda, seen, cause, build, driver, machine, capsys):
    machine(listed, cuda, seen)
    assert choose_device() == own_device() == torch.device("cpu")
    printed = capsys.readouterr().err
    assert printed.count("Found {} with driver {}".format(*listed.split(", "))) == 1
    assert cause in printed
    assert f"--torch-backend={build} torch=={torch.__version__.partition('+')[0]}+{build} torchvision==" in printed
    assert (f"Update NVIDIA's driver to {driver}" in printed) if driver else ("Update" not in printed)
    with pytest.raises(TopawrError, match=cause):
        choose_device("cuda")


def test_a_gpu_with_no_driver_is_found_on_the_bus(machine, tmp_path):
    machine("")
    assert gpus.gpu_fault() is None
    (card := tmp_path / "pci/0000:01:00.0").mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030000\n")
    assert "no driver answers" in gpus.gpu_fault().cause


def test_nothing_is_said_if_it_works_or_the_user_chose_the_cpu(machine, monkeypatch, capsys):
    machine("RTX 4060, 581.15, 8.9", seen=[(8, 9)])
    assert (choose_device(), gpus.gpu_fault()) == (torch.device("cuda"), None)
    machine("RTX 4060, 581.15, 8.9", None)
    choose_device("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    choose_device()
    assert capsys.readouterr().err == ""


def test_doctor_says_it_too_and_does_not_hold_it_against_the_rig(machine):
    machine("RTX 4060, 581.15, 8.9", None)
    result = topawr.doctor(port="absent")
    assert [found.ok for found in result.findings if found.subject == "gpu"] == [True]
    assert "WARN  gpu: Found RTX 4060" in result.summary()
    assert "--torch-backend=cu130" in result.summary()


def test_an_old_gpu_beside_a_new_one_is_passed_over(machine):
    machine("GTX 1050, 580.65, 6.1\nRTX 4090, 580.65, 8.9", seen=[(6, 1), (8, 9)])
    assert choose_device() == own_device() == torch.device("cuda:1")


@pytest.mark.parametrize("command", [topawr.relabel, topawr.audit])
def test_it_is_said_before_the_dataset_is_opened(command, machine, capsys):
    machine("RTX 4060, 581.15, 8.9", None)
    with pytest.raises(TopawrError, match="neither a folder"):
        command("not a dataset", reward="topreward")
    assert "for the CPU only" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("message", "is_full"),
    [
        ("MPS backend out of memory (MPS allocated: 9.01 GB)", True),
        ("Invalid buffer size: 14.06 GB", True),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 400 bytes.", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_way_of_saying_out_of_memory_is_known(message, is_full):
    assert is_out_of_memory(RuntimeError(message)) == is_full


def test_mps_is_told_to_raise_before_the_mac_swaps(machine, monkeypatch):
    machine("")
    limits = []
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "set_per_process_memory_fraction", limits.append)
    assert (choose_device().type, limits) == ("mps", [1.0])
