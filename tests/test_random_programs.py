"""Seeded random code has the results, counts and errors that are known for it."""

import collections
import os
import random
from pathlib import Path

import pytest
from random_programs import Program, with_table, write_group
from recorded import functions
from support import DOWSE, build, check, dowse_json, shared

SEEDS = range(10 if os.environ.get("DOWSE_LONG_TESTS") else 1)
ROUNDS = 250  # `usage` counts inline after 192


def watch(probe, *command, stress=""):
    return check(DOWSE, probe, "-q", "-o", "it.dowse", "--", *command,
                 env=dict(os.environ, DOWSE_ENGINE_STRESS=stress))


def build_with(driver, assembly):
    Path("generated.s").write_text(assembly)
    return build(driver, "generated.s", "-no-pie")


@shared
def random_program(seed):
    return build_with("engine/random_program.c", Program(seed).source())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("probe", ["calls", "check", "usage"])
@pytest.mark.parametrize("place, stress", [
    ("module", ""), ("writable", ""), ("mapped", ""), ("module", "tiny"), ("module", "spills"),
    ("module", "single"), ("module", "verify")])
def test_a_program_computes_what_it_does_alone(seed, probe, place, stress):
    command = random_program(seed), 5 if stress == "tiny" else ROUNDS, place
    assert watch(probe, *command, stress=stress) == check(*command)
    if probe == "check":
        assert dowse_json("errors", "it.dowse")["errors"] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_simulation_changes_nothing_and_counts_the_same_in_any_blocks(seed):
    command, counts = (random_program(seed), ROUNDS, "module"), []
    for stress in "", "single", "spills,verify":
        assert check(DOWSE, "calls", "--cache-size", "D1=1024,4,64", "--branches", "-o", "it.dowse",
                     *command, env={"DOWSE_ENGINE_STRESS": stress}) == check(*command)
        (row,) = dowse_json("costs", "it.dowse", "--function", "generated")["functions"]
        counts.append([row["events"][event] for event in ("Ir", "Dr", "Dw", "Bc", "Bi")])
    assert counts[0] == counts[1] == counts[2] and all(counts[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_calls_counts_what_the_processor_steps_through(seed):
    program = random_program(seed)
    steps = int(check(program, 3, "stepped").split()[-1])
    assert steps > 10000
    for place, stress in ("module", ""), ("module", "tiny"), ("writable", ""), ("mapped", ""):
        watch("calls", program, 3, place, stress=stress)
        rows = dowse_json("costs", "it.dowse", "--limit", 9999)["functions"]
        assert sum(row["self"] for row in rows
                   if row["function"] == "generated" or not row["module"]) == steps, place


def is_invalid(access, shift, size, hole):
    start = shift + access.start
    allowed = [0 <= at < size and at != hole for at in range(start, start + access.size)]
    is_excused = (not access.writes and access.size >= 16 and start % access.size == 0
                  and any(allowed))
    return not all(allowed) and not is_excused


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_in_heap", [1, 0])
def test_check_finds_just_the_invalid_accesses_of_a_group(seed, is_in_heap):
    """A quick test is replaced at its first alarm, so there are many groups. Each has valid runs
    first, and then runs that mostly miss by one byte."""
    rng, lines, rows, expected = random.Random(2 * seed + is_in_heap), [], [], collections.Counter()
    for number in range(300):
        accesses = write_group(rng, lines, f"group{number}", rng.choice([4, 16, 40, 100, 300]))
        low, high = min(a.start for a in accesses), max(a.start + a.size for a in accesses)
        usual_shift = rng.choice([0, 0, 8, rng.randrange(16)])
        for fault in rng.choices(["none", "roomy"], k=rng.randrange(3)) + rng.choices(
                ["over", "under", "hole", "hole", "none"], k=3):
            shift = usual_shift if rng.random() < 0.7 else rng.randrange(16)
            shift = -low - rng.choice([1, 1, 8]) if fault == "under" else shift
            spare = {"over": -rng.choice([1, 1, 8]), "roomy": 32}.get(fault, 0)
            size = max(1, shift + high + spare)
            victim, mask = rng.choice(accesses), rng.choice([0, 0, 1, 2, 3])
            hole = shift + victim.start + rng.choice([-1, 0, victim.size - 1, victim.size])
            hole = hole if fault == "hole" and 0 <= hole < size else -1
            rows.append([f"group{number}", size, shift, mask, hole, is_in_heap])
            expected.update((a.line, a.size) for a in accesses
                            if not a.skipped_by & mask and is_invalid(a, shift, size, hole))
    watch("check", build_with("check/random_groups.c", with_table(lines, rows)))
    found = collections.Counter()
    for error in dowse_json("errors", "it.dowse", "--limit", 9999)["errors"]:
        found[error["stack"][0]["line"], error["size"]] += error["count"]
    assert found == expected and len(expected) > 300


def uses_in(recording):
    """By site: the bytes that are read and written, and the same for each offset."""
    totals, offsets = collections.Counter(), collections.Counter()
    for site in dowse_json("top", recording, "--limit", 9999)["sites"]:
        name = functions(site)[0]
        if name in ("first_site", "second_site"):
            totals.update({(name, "reads"): site["read_bytes"],
                           (name, "writes"): site["written_bytes"]})
            for row in site["offsets"] or []:
                offsets.update({(name, side, row["offset"] + at): row[side]
                                for side in ("reads", "writes") for at in range(row["bytes"])})
    return totals, offsets


@pytest.mark.parametrize("seed", SEEDS)
def test_usage_counts_hot_groups_exactly(seed):
    """The first loop of a group decides how it is counted, and the second may not suit that."""
    rng, lines, rows = random.Random(seed), [], []
    totals, offsets = collections.Counter(), collections.Counter()
    for number in range(60):
        accesses = write_group(rng, lines, f"group{number}", rng.choice([16, 96]))
        visits = collections.Counter()
        for rounds in 1000, 5000:
            stay, places = rng.choice([1, 1, 7, 300, rounds]), rng.sample(range(5), 2)
            rows.append([f"group{number}", rounds, stay, *places])
            for n in range(rounds):
                site = [0, 0, 1, None, n // 50 % 2][places[n // stay % 2]]
                if site is not None:
                    visits[["first_site", "second_site"][site], n % 4] += 1
        for (name, mask), count in visits.items():
            for access in (a for a in accesses if not a.skipped_by & mask):
                for side in ["reads"] * access.reads + ["writes"] * access.writes:
                    totals[name, side] += count * access.size
                    offsets.update({(name, side, access.start + at): count
                                    for at in range(access.size)})
    watch("usage", build_with("check/hot_groups.c", with_table(lines, rows)))
    assert uses_in("it.dowse") == (totals + totals, offsets + offsets)
    assert uses_in(next(Path().glob("it.dowse.*"))) == (totals, offsets)
