"""`dowse snapshot`, `holders` and `why` on bigheap, beside the program's own time and one copy."""

import ctypes
import mmap
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from measure import DOWSE, SCRATCH, Cost, built, cost_of, show

PROGRAM = SCRATCH / "bigheap"


@dataclass
class Round:
    run: float  # until the program is ready
    heap_bytes: int
    pause: float
    copy: float
    snapshot: Cost
    holders: Cost
    why: Cost
    retained: Cost  # of `holders --retained`, which finds dominators


def anonymous_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) << 10


def snapshot_and_pause(pid: int) -> tuple[Cost, float]:
    """The pause is as the kernel shows it, to two milliseconds."""
    stopped: list[float] = []
    done = threading.Event()

    def look() -> None:
        while not done.wait(0.002):
            if ") t " in Path(f"/proc/{pid}/stat").read_text():
                stopped.append(time.perf_counter())

    looker = threading.Thread(target=look)
    looker.start()
    cost = cost_of([DOWSE, "snapshot", "-o", "bigheap.dowse", str(pid)])
    done.set()
    looker.join()
    return cost, stopped[-1] - stopped[0] + 0.002 if stopped else 0.002


def copy_seconds(pid: int) -> float:
    """One plain copy of the break into pages that are in place, by the kernel's quickest call."""
    line = next(x for x in Path(f"/proc/{pid}/maps").read_text().splitlines() if "[heap]" in x)
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    room = mmap.mmap(-1, end - start, flags=mmap.MAP_PRIVATE)
    room.madvise(mmap.MADV_HUGEPAGE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room))
    ctypes.memset(address, 1, end - start)
    local, remote = ((ctypes.c_size_t * 2)(at, end - start) for at in (address, start))
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    before = time.perf_counter()
    if ctypes.CDLL(None).process_vm_readv(pid, local, one, remote, one, none) != end - start:
        raise SystemExit("cannot read bigheap's memory")
    return time.perf_counter() - before


def one_round(count: int) -> Round:
    start = time.perf_counter()
    with subprocess.Popen([PROGRAM, str(count), "wait"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"ready\n"
        run = time.perf_counter() - start
        heap_bytes = anonymous_bytes(process.pid)
        copy = copy_seconds(process.pid)
        snapshot, pause = snapshot_and_pause(process.pid)
    return Round(run, heap_bytes, pause, copy, snapshot,
                 cost_of([DOWSE, "holders", "bigheap.dowse"]),
                 cost_of([DOWSE, "why", "bigheap.dowse", "size = 48"]),
                 cost_of([DOWSE, "holders", "bigheap.dowse", "--retained"]))


def middle_round(count: int, rounds: int) -> Round:
    return sorted((one_round(count) for _ in range(rounds)), key=seconds)[rounds // 2]


def seconds(result: Round) -> float:
    return result.snapshot.wall + result.holders.wall


def bytes_besides_copy(result: Round) -> float:
    return max(result.snapshot.resident_bytes - result.heap_bytes, result.holders.resident_bytes)


def main(rounds: int = 3) -> None:
    built("bigheap.c")
    small, large = middle_round(10**6, rounds), middle_round(10**7, rounds)
    show("bigheap: pause / one copy of the heap", large.pause / large.copy,
         f"pause {large.pause:.3f} s, copy of {large.heap_bytes >> 20} MiB {large.copy:.3f} s",
         at_most=1)
    show("bigheap: snapshot and holders / run time", seconds(large) / large.run,
         f"run {large.run:.2f} s, snapshot {large.snapshot.wall:.2f} s, "
         f"holders {large.holders.wall:.2f} s", at_most=2)
    show("bigheap: bytes an object besides the copy", bytes_besides_copy(large) / 1.01e7,
         f"snapshot {large.snapshot.resident_bytes / 2**20:.0f} MiB with the copy, "
         f"holders {large.holders.resident_bytes / 2**20:.0f} MiB", at_most=100)
    show("bigheap: owners / dominators", large.holders.wall / large.retained.wall,
         f"holders {large.holders.wall:.2f} s, with --retained {large.retained.wall:.2f} s",
         at_most=1)
    show("bigheap: why / run time", large.why.wall / large.run, f"why {large.why.wall:.2f} s",
         at_most=0.5)
    show("bigheap: time of 10 million objects / 1 million", seconds(large) / seconds(small),
         f"{seconds(large):.2f} s and {seconds(small):.2f} s; the program itself "
         f"{large.run / small.run:.1f}", at_most=15)
    show("bigheap: memory of 10 million objects / 1 million",
         bytes_besides_copy(large) / bytes_besides_copy(small), "besides the copy", at_most=15)
    show("bigheap: cores at work", (large.snapshot.cpu + large.holders.cpu) / seconds(large),
         f"snapshot {large.snapshot.cpu / large.snapshot.wall:.2f}, "
         f"holders {large.holders.cpu / large.holders.wall:.2f}, "
         f"why {large.why.cpu / large.why.wall:.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
