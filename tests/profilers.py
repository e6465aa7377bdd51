"""What the tests of Valgrind's profilers share."""

import re

from both_valgrinds import STAND_IN
from support import NEW_VALGRIND, VALGRIND, build, check, shared


@shared
def program(source, *flags):
    return build(f"profilers/{source}", f"-I{NEW_VALGRIND}/include", "-fno-builtin", *flags)


def names_of(flags):
    return {re.match(r"--[A-Za-z-]+(?:\d\b)?", flag)[0] for flag in flags}


def valgrinds_flags(tool):
    """The names in the tool's own part of Valgrind's help."""
    text = check(VALGRIND, f"--tool={tool}", "--help")
    part = re.search(rf"(?is)user options for {tool}:(.*)Extra options", text)[1]
    return names_of(re.findall(r"(?m)^    (--\S+)", part))


def accepted_flags(tool):
    """The names in the tool's table, which starts with the flag for its file."""
    flags = re.findall(r"(?m)^ +(--\S+)", check(STAND_IN, "--help"))
    starts = [i for i, flag in enumerate(flags) if re.match(r"--\w+-out-file|--help", flag)]
    first = flags.index(f"--{tool}-out-file=FILE")
    return names_of(flags[first:min((i for i in starts if i > first), default=len(flags))])
