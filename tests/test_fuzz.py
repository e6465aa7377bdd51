"""A short seeded run of each fuzz target, under ASan and UBSan. `make fuzz` runs longer."""

from pathlib import Path

from fuzzing import EDITED, TARGETS, prepare, workplace
from support import BUILD, execute


def test_every_reader_survives_mutated_input():
    prepare()
    for target in TARGETS:
        usual = 2 if target in EDITED else 200
        rounds = {"recording": 25, "ledger": 8, "elf": 30}.get(target, usual)
        seeds = sorted(Path(f"{target}.seeds").resolve().iterdir())
        result = execute(BUILD / "sanitized/tests/fuzz/fuzz", rounds, *seeds,
                         **workplace(Path.cwd(), target, Path(f"{target}.run")))
        assert (result.returncode, result.stderr[-9:]) == (0, "survived\n"), (
            target, result.stderr[-3000:])
