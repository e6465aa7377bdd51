"""Recordings for the tests of the reading commands."""

import functools
from pathlib import Path

from support import DOWSE, build, check, dowse


def record(*command, name="it.dowse"):
    dowse("run", "-q", "-o", name, "--", *command)
    return Path(name).resolve()


@functools.cache
def shapes():
    """A recording of report_shapes.c, made once and never changed."""
    return record(build("report_shapes.c"), name="shapes.dowse")


def text(*arguments, **options):
    return check(DOWSE, *arguments, **options)


def functions(row):
    return [frame["function"] for frame in row["stack"]]
