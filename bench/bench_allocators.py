"""`dowse run` on allocators that are linked in, and on static programs."""

import subprocess
from functools import partial

from measure import ROOT, SCRATCH, chosen, cost_of, show, side_by_side, under

WORDS = ("jemalloc", "tcmalloc", "sqlite", "churn")
RUN = under("run")
WORKLOADS = ROOT / "bench/workloads"
CHURN = ("1", "3000000")
ALLOCATORS = {
    "jemalloc": ("libjemalloc.so.2", "-l:libjemalloc_pic.a"),
    "tcmalloc": ("libtcmalloc_minimal.so.4", "-l:libtcmalloc_minimal.a", "-lstdc++"),
}
STATIC_PROGRAMS = {
    "sqlite": ("queries.c", (str(WORKLOADS / "orders.sql"),), "-lsqlite3"),
    "churn": ("churn.c", CHURN, "-lc"),
}


def linked(source: str, name: str, *flags: str) -> str:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-o", SCRATCH / name, WORKLOADS / source,
                    *flags, "-lm"], check=True, capture_output=True)
    return str(SCRATCH / name)


def linked_in(name: str) -> None:
    library, *flags = ALLOCATORS[name]
    preload = ("env", f"LD_PRELOAD={library}")
    plain, own = linked("churn.c", "churn"), linked("churn.c", f"churn-{name}", *flags)
    commands = {"preloaded": (*preload, plain), "preloaded, run": (*RUN, *preload, plain),
                "linked": (own,), "linked, run": (*RUN, own)}
    costs = side_by_side({key: partial(cost_of, [*command, *CHURN])
                          for key, command in commands.items()})
    preloaded, in_program = (costs[f"{way}, run"].cpu - costs[way].cpu
                             for way in ("preloaded", "linked"))
    show(f"{name}: added CPU time, linked in / preloaded", in_program / preloaded,
         f"linked in {in_program:.2f} s, preloaded {preloaded:.2f} s", at_most=1.5)


def static(name: str) -> None:
    source, arguments, library = STATIC_PROGRAMS[name]
    command = [linked(source, f"{name}-static", "-static", library), *arguments]
    costs = side_by_side({"alone": partial(cost_of, command),
                          "dowse": partial(cost_of, [*RUN, *command])}, rounds=3)
    alone, dowse = (cost.wall for cost in costs.values())
    show(f"static {name}: wall time / native", dowse / alone,
         f"alone {alone:.2f} s, dowse {dowse:.2f} s", at_most=2)


def main(*words: str) -> None:
    for name in chosen(WORDS, words):
        (linked_in if name in ALLOCATORS else static)(name)
