"""Runs each cmocka program of tests/unit, plain and under ASan and UBSan."""

import pytest
from support import BUILD, ROOT, check

UNITS = sorted(path.stem for path in (ROOT / "tests/unit").glob("test_*.c"))


@pytest.mark.parametrize("folder", [".", "sanitized"], ids=["plain", "sanitized"])
@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit, folder):
    assert "[       OK ]" in check(BUILD / folder / "tests/unit" / unit)
