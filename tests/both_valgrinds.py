"""Runs one command line under both dowse-valgrind and Valgrind."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, VALGRIND, execute

STAND_IN = BUILD / "dowse-valgrind"


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    folder: Path  # where it ran, so the files that it wrote are here

    def files(self, pattern):
        return sorted(self.folder.glob(pattern))

    def read(self, pattern):
        """The text of the one file that matches."""
        (path,) = self.files(pattern)
        return path.read_text(errors="surrogateescape")

    def lines(self, pattern=""):
        return log_lines(self.stderr, pattern)


def log_lines(log, pattern=""):
    """The lines of a log that start with pattern, without PIDs, indentation and addresses."""
    lines = re.findall(r"(?m)^(?:==|--|\*\*)\d+(?:==|--|\*\*) +(\S.*)", log)
    return [re.sub(r"0x[0-9a-fA-F]+", "0x", line) for line in lines if re.match(pattern, line)]


def under(tool, *arguments, **options):
    """Runs in a new folder, so the paths of programs and inputs must be absolute."""
    folder = Path(tempfile.mkdtemp(prefix=Path(tool).name, dir=Path.cwd()))
    result = execute(tool, *arguments, cwd=folder, **options)
    return Run(result.returncode, result.stdout, result.stderr, folder)


def both(*arguments, **options):
    """The run of dowse-valgrind, and then that of Valgrind. Mark the test needs_new_valgrind."""
    return under(STAND_IN, *arguments, **options), under(VALGRIND, *arguments, **options)
