"""Compares two transcripts of tests/oracle/oracle; see docs/oracle.md.

Usage: compare.py [--exact] DIFFERENCES PROCESS_TRANSCRIPT KERNEL_TRANSCRIPT

Fails if they differ in a way that DIFFERENCES does not list. With --exact, it also fails if
something that is listed does not differ.
"""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from typing import Iterator, NamedTuple

ABSENT = "-"
# No call of these kinds leaves anything behind that a later one could meet.
STATELESS_KINDS = ("device", "sysfs", "commands", "methods")


class Call(NamedTuple):
    text: str
    result: str
    fields: dict[str, str]


class Difference(NamedTuple):
    call: str
    what: str
    process: str
    kernel: str


@dataclass
class Entry:
    line: str
    patterns: list[str]
    is_used: bool = False

    def covers(self, difference: Difference) -> bool:
        call, *others = self.patterns
        return bool(re.match(call, difference.call)) and all(
            re.fullmatch(pattern, text) for pattern, text in zip(others, difference[1:]))


def read_entries(path: str) -> list[Entry]:
    with open(path) as file:
        lines = [line.strip() for line in file if line.strip() and not line.startswith("#")]
    entries = [Entry(line, re.split(r" +; +", line)) for line in lines]
    for entry in entries:
        if len(entry.patterns) != len(Difference._fields):
            sys.exit(f"{path}: not CALL ; WHAT ; PROCESS ; KERNEL: {entry.line}")
    return entries


def read_transcript(path: str) -> dict[str, list[Call]]:
    sequences: dict[str, list[Call]] = {}
    with open(path) as file:
        for line in file:
            if line.startswith("# "):
                calls = sequences[line[2:].strip()] = []
                continue
            text, _, outcome = line.strip().partition(" -> ")
            result, *fields = outcome.split(" ")
            calls.append(Call(text, result, dict(f.partition("=")[::2] for f in fields)))
    return sequences


def differences_of(process: Call, kernel: Call) -> Iterator[Difference]:
    if process.text != kernel.text:
        yield Difference(process.text, "call", process.text, kernel.text)
    elif process.result != kernel.result:
        yield Difference(process.text, "result", process.result, kernel.result)
    else:
        for name in process.fields | kernel.fields:
            values = process.fields.get(name, ABSENT), kernel.fields.get(name, ABSENT)
            if values[0] != values[1]:
                yield Difference(process.text, name, *values)


def parts_ways(sequence: str, difference: Difference) -> bool:
    """Whether later differences of the sequence would only be echoes of this one."""
    one_succeeded = difference.what == "result" and "ok" in difference[2:]
    is_stateless = sequence.split()[0] in STATELESS_KINDS
    return difference.what in ("call", "states") or (one_succeeded and not is_stateless)


def cause_of(difference: Difference) -> str:
    """What the differences that are reported together have in common."""
    name, *arguments = difference.call.split()
    if difference.what == "result":
        odd = [argument for argument in arguments if "=!" in argument]
        return " ".join([name, *odd, difference.process, difference.kernel])
    return f"{name} {difference.what}"


class Comparison:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.calls = 0
        self.listed = 0
        self.unlisted: dict[str, list[tuple[str, Difference]]] = defaultdict(list)

    def is_listed(self, difference: Difference) -> bool:
        for entry in self.entries:
            if entry.covers(difference):
                entry.is_used = True
                self.listed += 1
                return True
        return False

    def add(self, sequence: str, process: list[Call], kernel: list[Call]) -> None:
        pairs = zip_longest(process, kernel, fillvalue=Call("(the end)", "", {}))
        for number, pair in enumerate(pairs, 1):
            self.calls += 1
            unlisted = [each for each in differences_of(*pair) if not self.is_listed(each)]
            for each in unlisted:
                self.unlisted[cause_of(each)].append((f"{sequence}, call {number}", each))
            if any(parts_ways(sequence, each) for each in unlisted):
                return


def main() -> int:
    is_exact = "--exact" in sys.argv
    listing, *paths = (argument for argument in sys.argv[1:] if argument != "--exact")
    comparison = Comparison(read_entries(listing))
    process, kernel = map(read_transcript, paths)
    for sequence in process | kernel:
        comparison.add(sequence, process.get(sequence, []), kernel.get(sequence, []))
    for _, found in sorted(comparison.unlisted.items()):
        place, first = found[0]
        print(f"{place}: {first.call}")
        print(f"    {first.what}: {first.process} in a process, {first.kernel} on the kernel"
              f" ({len(found)} like it)")
    stale = [entry for entry in comparison.entries if is_exact and not entry.is_used]
    for entry in stale:
        print(f"listed, and no longer differs: {entry.line}")
    print(f"{comparison.calls} calls compared, with {comparison.listed} listed differences and"
          f" {sum(map(len, comparison.unlisted.values()))} others")
    return 1 if comparison.unlisted or stale or not comparison.calls else 0


sys.exit(main())
