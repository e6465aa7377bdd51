"""The memory that a command and all its descendants hold together, at their peak.

Looking at a process slows it, so a run whose memory is measured is never also timed.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, Sequence

from measure import SCRATCH, require_success

PAUSE_SECONDS = 0.001


def members(session: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                yield pid


def mapped_bytes(pid: int, leaving_out: str) -> int:
    """Pss divides each page among the processes that map it, so their sum has it once."""
    mappings: list[tuple[int, int]] = []
    start, is_counted = 0, True
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        for line in Path(f"/proc/{pid}/smaps").read_text(errors="replace").splitlines():
            if not line[0].isupper():
                start, is_counted = int(line.split("-")[0], 16), leaving_out not in line
                # The kernel lists a mapping again if it grows between two reads of the file.
                while mappings and mappings[-1][0] >= start:
                    mappings.pop()
            elif is_counted and line.startswith("Pss:"):
                mappings.append((start, int(line.split()[1]) * 1024))
    return sum(size for _, size in mappings)


def file_bytes(folder: str) -> int:
    """A ledger takes memory whether or not any process maps it."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(f"{parent}/{name}").st_blocks * 512
    return total


def peak_bytes(command: Sequence[str]) -> int:
    """Runs a command that must succeed, and discards its output."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    peak = 0
    with (tempfile.TemporaryDirectory(dir="/dev/shm") as ledgers,
          open(SCRATCH / "stderr", "wb") as errors):
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors,
            cwd=SCRATCH, env=os.environ | {"DOWSE_TMPDIR": ledgers}, start_new_session=True)
        try:
            while process.poll() is None:
                mapped = sum(mapped_bytes(pid, ledgers) for pid in members(process.pid))
                peak = max(peak, mapped + file_bytes(ledgers))
                time.sleep(PAUSE_SECONDS)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGTERM)  # the terminal does not reach its session
            raise
    require_success(command, process.returncode)
    return peak
