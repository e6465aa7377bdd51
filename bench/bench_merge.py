"""`dowse merge` on many recordings of one program, beside the same on few."""

from measure import DOWSE, SCRATCH, Cost, cost_of, show, side_by_side


def merge(files: list[str]) -> Cost:
    """Through time(1): a child of Python starts with Python's resident size, which is more."""
    cost = cost_of(["time", "-f", "%M", "-o", "kib", DOWSE, "merge", "-q", "-o", "merged.dowse",
                    *files])
    return Cost(cost.cpu, cost.wall, int((SCRATCH / "kib").read_text()) * 1024)


def main() -> None:
    files = [f"merge{number}.dowse" for number in range(10)]
    for number, file in enumerate(files):
        cost_of([DOWSE, "run", "-q", "-o", file, "--", "/usr/bin/python3", "-c",
                 f"import json, decimal; json.dumps(list(range({number} * 1000)))"])
    few, many = side_by_side({"few": lambda: merge(files), "many": lambda: merge(files * 100)},
                             rounds=3).values()
    show("merge: memory for 1,000 recordings / for 10", many.resident_bytes / few.resident_bytes,
         f"{many.resident_bytes / 2**20:.1f} and {few.resident_bytes / 2**20:.1f} MiB", at_most=1.5)
    show("merge: CPU time for each of 1,000 / each of 10", many.cpu / 100 / few.cpu,
         f"{many.cpu:.2f} and {few.cpu:.2f} s in all", at_most=1.5)
