"""`dowse sym` against llvm-symbolizer on 100,000 random addresses: time, memory and agreement."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from llvm_agreement import LLVM, SAME, UNEXPLAINED, compare, random_addresses, readelf
from measure import DOWSE, SCRATCH, Cost, cost_of, show, side_by_side

ADDRESSES = 100_000
CACHE = SCRATCH / "names-cache"


def debug_file(library: str) -> Path | None:
    found = re.search(r"Build ID: (\w\w)(\w+)", readelf("-n", library))
    path = found and Path(f"/usr/lib/debug/.build-id/{found[1]}/{found[2]}.debug")
    return path if path and path.exists() else None


def rust_library() -> Path | None:
    if not shutil.which("rustc"):
        return None
    folder = subprocess.check_output(["rustc", "--print", "target-libdir"], text=True).strip()
    return next(Path(folder).glob("libstd-*.so"), None)


def time_both(name: str, path: Path, speedup: float, rounds: int) -> None:
    listing = SCRATCH / "addresses"
    listing.write_text("".join(f"{address:#x}\n" for address in random_addresses(path, ADDRESSES)))

    def again() -> Cost:
        return cost_of([DOWSE, "sym", "-e", str(path)], str(listing))

    def first() -> Cost:
        shutil.rmtree(CACHE, ignore_errors=True)
        return again()

    costs = side_by_side({"llvm": lambda: cost_of([LLVM, "-e", str(path)], str(listing)),
                          "first": first, "again": again}, rounds)
    llvm, ours = costs["llvm"], costs["first"]
    show(f"{name}: speed over LLVM's", llvm.cpu / ours.cpu,
         f"{ours.cpu:.2f} s against {llvm.cpu:.2f} s", at_least=speedup)
    show(f"{name}: the same, with sections cached", llvm.cpu / costs["again"].cpu,
         f"{costs['again'].cpu:.2f} s")
    show(f"{name}: memory over LLVM's", ours.resident_bytes / llvm.resident_bytes,
         f"{ours.resident_bytes / 2**20:.0f} MiB against {llvm.resident_bytes / 2**20:.0f} MiB",
         at_most=1)


def compare_answers(name: str, path: Path) -> None:
    causes = compare([DOWSE, "sym", "-e", path], path, random_addresses(path, ADDRESSES))
    show(f"{name}: unexplained differences", causes.pop(UNEXPLAINED, 0),
         f"{causes.pop(SAME, 0):,} answers are the same", at_most=0)
    for why, count in causes.most_common():
        print(f"{count:>12,}  {why}")


def main() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(CACHE)
    os.environ.pop("DEBUGINFOD_URLS", None)
    system = "/usr/lib/x86_64-linux-gnu"
    subjects = []
    for name, path, speedup, rounds in [
            ("libc", debug_file(f"{system}/libc.so.6"), 3, 5),
            ("Rust's libstd", rust_library(), 3, 5),
            ("Ceph (C++)", debug_file(f"{system}/ceph/libceph-common.so.2"), 1, 3)]:
        if path:
            subjects.append((name, path))
            time_both(name, path, speedup, rounds)
        else:
            print(f"{name}: skipped, since its debug information is not installed")
    # Comparing comes last: it makes this process large, and a child's peak memory starts from ours.
    for name, path in subjects:
        compare_answers(name, path)
    shutil.rmtree(CACHE, ignore_errors=True)
