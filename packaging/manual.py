"""Writes the manual pages from the commands' own help, so that the two never differ.

Usage: manual.py DOWSE MANDIR. Under `meson install`, MANDIR is relative to the prefix.
"""

import os
import re
import subprocess
import sys
from pathlib import Path


def escape(line: str) -> str:
    return "\\&" + line.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def paragraph(lines: list[str]) -> list[str]:
    """Text with indented lines is a table or an example, and keeps its layout."""
    if lines[0] in ("Options:", "Examples:", "Example:"):
        return [".SH " + lines[0].rstrip(":").upper(), *paragraph(lines[1:])]
    body = [escape(line) for line in lines]
    return [".PP", ".nf", *body, ".fi"] if any(x[0] == " " for x in lines) else [".PP", *body]


def page(name: str, summary: str, help_text: str, version: str, related: list[str]) -> str:
    usage, *rest = [part.splitlines() for part in
                    help_text[help_text.index("Usage: "):].strip().split("\n\n")]
    lines = [f'.TH {name.upper()} 1 "" "{version}"', ".SH NAME",
             f"{name} \\- {summary[0].lower()}{summary[1:]}", ".SH SYNOPSIS", ".nf",
             *(escape(line.removeprefix("Usage:").strip()) for line in usage), ".fi",
             ".SH DESCRIPTION"]
    for part in rest:
        lines += paragraph(part)
    lines += [".SH SEE ALSO", ", ".join(f"\\fB{other}\\fR(1)" for other in related),
              ".PP", "The manual is in share/doc/dowse, below the prefix that dowse is in."]
    return "\n".join(lines) + "\n"


def main() -> None:
    dowse = sys.argv[1]
    folder = Path(os.environ.get("MESON_INSTALL_DESTDIR_PREFIX", "."), sys.argv[2], "man1")
    folder.mkdir(parents=True, exist_ok=True)

    def output(*command: str) -> str:
        return subprocess.check_output(command, text=True)

    version, overview = output(dowse, "--version").strip(), output(dowse, "--help")
    pages = {f"dowse-{name}": (summary, output(dowse, name, "--help"))
             for name, summary in re.findall(r"^  ([a-z]+) +(.*)$", overview, re.MULTILINE)}
    for name, (summary, text) in pages.items():
        (folder / f"{name}.1").write_text(page(name, summary, text, version, ["dowse"]))
    summary = overview.splitlines()[0].removeprefix("dowse: ")
    (folder / "dowse.1").write_text(page("dowse", summary, overview, version, list(pages)))


if __name__ == "__main__":
    main()
