"""`dowse merge` on many recordings of one program, beside the same on few."""

from measure import DOWSE, cost_of, show, side_by_side


def main() -> None:
    files = [f"merge{number}.dowse" for number in range(10)]
    for number, file in enumerate(files):
        cost_of([DOWSE, "run", "-q", "-o", file, "--", "/usr/bin/python3", "-c",
                 f"import json, decimal; json.dumps(list(range({number} * 1000)))"])
    merge = [DOWSE, "merge", "-q", "-o", "merged.dowse"]
    few, many = side_by_side({"few": lambda: cost_of(merge + files),
                              "many": lambda: cost_of(merge + files * 100)}, rounds=3).values()
    show("merge: memory for 1,000 recordings / for 10", many.resident_bytes / few.resident_bytes,
         f"{many.resident_bytes / 2**20:.1f} and {few.resident_bytes / 2**20:.1f} MiB", at_most=1.5)
    show("merge: CPU time for each of 1,000 / each of 10", many.cpu / 100 / few.cpu,
         f"{many.cpu:.2f} and {few.cpu:.2f} s in all", at_most=1.5)
