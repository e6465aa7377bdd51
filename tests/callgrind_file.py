"""Reads the format of Callgrind's files."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field


def counters():
    return defaultdict(Counter)


@dataclass
class Part:
    """Costs are by event. A position is a tuple of what the header's `positions` lists."""
    header: dict = field(default_factory=dict)
    own: dict = field(default_factory=counters)  # by function and position
    calls: dict = field(default_factory=counters)  # by caller, position and callee
    jumps: Counter = field(default_factory=Counter)  # by function, both positions and outcome

    def by_function(self):
        sums = counters()
        for (function, _), cost in self.own.items():
            sums[function] += cost
        return sums


def step(word, last):
    return last if word == "*" else last + int(word) if word[0] in "+-" else int(word, 0)


def parts_of(text):
    parts, names, current = [], {}, {}
    last, pending = (0, 0), None
    for line in filter(None, text.splitlines()):
        if match := re.match(r"(\w+): *(.*)", line):
            key, value = match[2].split(": ", 1) if match[1] == "desc" and ": " in match[2] \
                else match.groups()
            parts += [Part()] if key == "part" else []
            if parts:
                parts[-1].header[key] = value
        elif match := re.match(r"(calls|jump|jcnd)=(\d+)(?:/(\d+))? (.*)", line):
            pending = match[1], int(match[2]), match[3], tuple(map(step, match[4].split(), last))
        elif match := re.match(r"[cj]?(\w\w)=(\(\d+\))? ?(.*)", line):
            name = match[3] or names["fn" == match[1], "ob" == match[1], match[2]]
            names["fn" == match[1], "ob" == match[1], match[2]] = name
            current[line.split("=")[0]] = re.sub(r"'\d+$", "", name)
        elif not line.startswith("#"):
            part, words = parts[-1], line.split()
            width = len(part.header["positions"].split())
            position = tuple(map(step, words[:width], last))
            cost = Counter(dict(zip(part.header["events"].split(), map(int, words[width:]))))
            if not pending:
                part.own[current["fn"], position] += cost
                last = position
            elif pending[0] == "calls":
                part.calls[current["fn"], position, current["cfn"]] += cost + Counter(
                    calls=pending[1])
            else:
                part.jumps[current["fn"], position, pending[3], "taken"] += pending[1]
                part.jumps[current["fn"], position, pending[3], "met"] += int(pending[2] or 0)
            pending = None
    return parts
