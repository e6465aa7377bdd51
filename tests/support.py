"""Runs the real command, and builds the programs that it is tried on."""

import contextlib
import ctypes.util
import functools
import json
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
DOWSE = BUILD / "dowse"
PROGRAMS = ROOT / "tests/programs"
# Debian 12 has version 2 of this library, and Debian 13 has version 3.
MIMALLOC = ctypes.util.find_library("mimalloc") or "libmimalloc.so.2"
# `make test` puts Valgrind 3.27 here, with its scripts in bin and its headers in include.
NEW_VALGRIND = BUILD / "valgrind"
needs_new_valgrind = pytest.mark.skipif(
    not NEW_VALGRIND.exists(), reason="needs Valgrind 3.27, which `make test` gets with micromamba")
VALGRIND = NEW_VALGRIND / "bin/valgrind" if NEW_VALGRIND.exists() else "valgrind"


def execute(*command, **options):
    """Runs a command to its end and captures its text."""
    options.setdefault("timeout", 120)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True, text=True, errors="surrogateescape", **options)


def check(*command, **options):
    """Runs a command that must succeed, and returns its output."""
    result = execute(*command, **options)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stderr}"
    return result.stdout


def dowse(*arguments, **options):
    return execute(DOWSE, *arguments, **options)


def dowse_json(*arguments, **options):
    return json.loads(check(DOWSE, *arguments, "--json", **options))


def shared(make):
    """Runs make once for each set of arguments, in a folder that belongs to no test."""
    @functools.cache
    @functools.wraps(make)
    def made(*arguments):
        with contextlib.chdir(tempfile.mkdtemp(prefix=make.__name__, dir=Path.cwd().parent)):
            return make(*arguments)

    return made


def build(source, *flags, output=None, compiler=None):
    """Compiles a file of tests/programs (or an absolute path) into the current folder."""
    source = PROGRAMS / source
    output = Path(output or source.stem).resolve()
    if source.suffix == ".rs":
        check("rustc", "--edition=2021", "-g", source, *flags, "-o", output)
    else:
        compiler = compiler or ("g++" if source.suffix == ".cpp" else "gcc")
        check(compiler, "-g", "-pthread", "-D_GNU_SOURCE", f"-I{ROOT}/tests/cases", source,
              *flags, "-o", output)
    return output
