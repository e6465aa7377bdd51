"""Runs one command line under both dowse-valgrind and Valgrind."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, VALGRIND, build, execute, shared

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


@shared
def steps():
    """A program that does what its arguments name."""
    return build("valgrind/steps.cpp", "-w", "-fno-builtin")


def essence(log):
    """What both tools say alike: no greeting, no advice, and of stacks only the program's part."""
    log = re.sub(r"(?m)^(==|--)(?:\d\d:){3}\d\d\.\d{3} (\d+..) ", r"\1\2 TIME ", log)
    log = re.sub(r"(?m)^(?:==|--)\d+(?:==|--) TIME *$|(?<=\d:)\d{4,5}(?= <->)", "", log)
    left_out = (r"(TIME )? *((at|by) 0x: (?!.*steps.cpp|__libc_start_main)|Memcheck,|Copyright"
                r"|Using Val|Nulgrind|dowse \d|Parent PID|For lists|Reachable blocks|To see them"
                r"|Warning: This report is not of the whole run"
                r"|If you believe|overflow in your|possible\), you|main thread stack|The main thr)")
    return [re.sub(r"(at|by) 0x: |(?<=__libc_start_main).*", "", line)
            for line in log_lines(log) if not re.match(left_out, line)]
