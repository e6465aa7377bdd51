"""A short seeded run of each fuzz target, under ASan and UBSan. `make fuzz` runs longer."""

from pathlib import Path

import pytest
from fuzzing import EDITED, TARGETS, prepare, workplace
from support import BUILD, build, execute


def test_every_reader_survives_mutated_input():
    prepare()
    for target in TARGETS:
        usual = 2 if target in EDITED else 200
        rounds = {"recording": 25, "ledger": 8, "costs": 8, "blocks": 30,
                  "elf": 30}.get(target, usual)
        seeds = sorted(Path(f"{target}.seeds").resolve().iterdir())
        result = execute(BUILD / "sanitized/tests/fuzz/fuzz", rounds, *seeds,
                         **workplace(Path.cwd(), target, Path(f"{target}.run")))
        assert (result.returncode, result.stderr[-9:]) == (0, "survived\n"), (
            target, result.stderr[-3000:])


@pytest.mark.parametrize("command, where", [
    ("run", "shared"), ("run", "private"), ("calls", "shared"), ("check", "shared"),
    ("usage", "shared")])
def test_a_program_that_overwrites_dowses_tables(command, where):
    program = build("run_scribble.c")
    for seed in range(8):
        result = execute(BUILD / "sanitized/dowse", command, "-o", "it.dowse", program, seed, where)
        assert result.returncode == 0 and "exited with status 0" in result.stderr, result.stderr
