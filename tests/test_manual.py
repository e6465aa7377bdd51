"""The manual's `console` blocks run as typed and print what they show, and its links lead on."""

import os
import re
from pathlib import Path

import pytest
from support import BUILD, ROOT, execute

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```console\n(.*?)^```")
# Process IDs, times and addresses change from run to run, and instruction counts between machines.
# Some versions of GHC number a function of their library.
CHANGING = re.compile(r"pid \d+|==\d+==|<?[\d.]+ m?s\b|0x[0-9a-fA-F]+|(?<=newCAString)1?")
COUNT = re.compile(r"[<>]?\d[\d,.]*")


def steady(line, page):
    line = CHANGING.sub("_", line)
    has_counts = page.stem in ("caches", "calls", "usage")
    return " ".join((COUNT.sub("_", line) if has_counts else line).split())


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())],
                         ids=lambda page: page.stem)
def test_the_commands(page):
    for folder in "examples", "tests":
        Path(folder).symlink_to(ROOT / folder)
    lines = "".join(BLOCK.findall(page.read_text())).splitlines()
    # A command whose status is shown may fail.
    script = ["exec 2>&1", "trap 'echo \"failed: $BASH_COMMAND\"' ERR",
              *(line[2:].replace("; echo", " && true; echo") for line in lines if line[:2] == "$ ")]
    output = execute("bash", "-c", "\n".join(script),
                     env=dict(os.environ, PATH=f"{BUILD}:{os.environ['PATH']}")).stdout
    assert "failed: " not in output
    printed = (steady(line, page) for line in output.splitlines())
    for line in lines:
        if line not in ("", "...") and line[:2] != "$ ":
            assert steady(line, page) in printed, f"{line}\nis not, in its turn, in\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
