"""Fixtures for every test, and the closing count that .ci/run prints."""

import contextlib
import shutil

import pytest
from support import BUILD, ROOT, check


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    """Each test runs in an empty folder, away from the user's cache and debuginfod servers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent / "cache"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """Builds a program of tests/cases, with the flags that its known answer holds for."""
    out = tmp_path_factory.mktemp("cases")

    def build(*names):
        check("make", "-s", "-C", ROOT / "tests/cases", f"OUT={out}", *(out / n for n in names))
        return out / names[0]

    return build


@pytest.fixture(scope="session")
def chromium():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs the packages chromium and chromium-driver")
    with contextlib.closing(pytest.importorskip("browser").Browser()) as started:
        yield started


def pytest_terminal_summary(terminalreporter):
    def count(*outcomes):
        return sum(len(terminalreporter.stats.get(outcome, [])) for outcome in outcomes)

    line = f"{count('passed')} passed, {count('failed', 'error')} failed"
    if count("skipped"):
        line += f", {count('skipped')} skipped"
    (BUILD / "test-count").write_text(line + "\n")
