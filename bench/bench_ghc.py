"""A snapshot of ten million Haskell closures, and `why` on it, against one major collection."""

import re
import statistics
import subprocess

from measure import DOWSE, ROOT, SCRATCH, cost_of, show

PROGRAM = SCRATCH / "BigMap"
RECORDING = str(SCRATCH / "BigMap.dowse")


def build() -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ghc", "-v0", "-O", "-rtsopts", "-outputdir", f"{PROGRAM}.obj", "-o", PROGRAM,
                    ROOT / "bench/workloads/BigMap.hs"], check=True)


def one_round() -> tuple[float, float, float, float]:
    """The seconds of the longest major collection, and of snapshot, census and why."""
    with subprocess.Popen([PROGRAM, "+RTS", "-s"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout and process.stdout.readline() == "ready\n"
        snapshot = cost_of([DOWSE, "snapshot", "-o", RECORDING, str(process.pid)])
        statistics_text = process.communicate()[1]
    pause = re.search(r"^ *Gen +1 .* ([\d.]+)s$", statistics_text, re.M)
    assert pause
    census = cost_of([DOWSE, "census", RECORDING, "--by", "constructor"])
    why = cost_of([DOWSE, "why", RECORDING, "constructor = Account"])
    return float(pause[1]), snapshot.wall, census.wall, why.wall


def main(rounds: int = 3) -> None:
    build()
    columns = zip(*(one_round() for _ in range(rounds)))
    collection, snapshot, census, why = (statistics.median(column) for column in columns)
    show("BigMap: snapshot and census / major collection", (snapshot + census) / collection,
         f"{snapshot:.2f} s + {census:.2f} s / {collection:.2f} s", at_most=5)
    show("BigMap: why / major collection", why / collection, f"{why:.2f} s / {collection:.2f} s",
         at_most=2)
