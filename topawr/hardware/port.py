"""Finds serial ports, and keeps one to ourselves."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from serial.tools import list_ports

from topawr.support.errors import TopawrError
from topawr.support.files import try_lock

# WCH makes the USB chip of the arms' Waveshare and Feetech boards. Other devices are never written to.
_BOARD_VENDOR = 0x1A86


def board_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports() if port.vid == _BOARD_VENDOR)


@contextmanager
def claimed(port: str) -> Iterator[None]:
    """Two programs on one bus garble each other's packets, and both may command the arm."""
    device = Path(port).resolve()
    lock = try_lock(device)
    if lock is None:
        raise TopawrError(f"Another topawr is using {port}.", "Let it finish, or stop it with Ctrl-C.")
    with ExitStack() as held:
        held.callback(lock.release)
        if holder := _holder(device):
            raise TopawrError(f"{port} is open in another program: {holder}.", "Close that program.")
        if os.name == "posix":  # Windows lets one program open a port, and says so to the next
            _require_serial(port)
        yield


def _require_serial(port: str) -> None:
    try:
        descriptor = os.open(port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError as error:
        raise cannot_open(port, error) from error
    is_serial = os.isatty(descriptor)
    os.close(descriptor)
    if not is_serial:
        raise TopawrError(f"{port} is not a serial port.", "`lerobot-find-port` shows the arm's.")


def cannot_open(port: str, error: OSError) -> TopawrError:
    remedies = {
        errno.EACCES: "Run `sudo usermod -aG dialout $USER`, then log out and in again.",
        errno.EBUSY: "Close the other program that uses it.",
    }
    fallback = "Plug in the arm's USB cable; `lerobot-find-port` shows its port."
    return TopawrError(f"Cannot open {port}: {error.strerror}.", remedies.get(error.errno or 0, fallback))


def _holder(device: Path) -> str | None:
    """Another process that has the device open, where /proc tells."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it ended, or is someone else's
            if int(process.name) != os.getpid() and any(fd.readlink() == device for fd in (process / "fd").iterdir()):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return None
