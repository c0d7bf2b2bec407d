"""How often the spot check refuses an unchanged model, and a changed one, by simulation."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.harness import Result
from poisoncurve.records import EMPTY, Instance, Reply, Request, Template
from poisoncurve.runner.spot_check import compare
from poisoncurve.runner.spot_sample import FEWEST_PROMPTS, MOST_PROMPTS, Stored

RUNS = 2000


class Server(NamedTuple):
    """A reply is wrong with chance `slips`, and is worded anew with chance `rewords`.

    `moved` is the share of the prompts, drawn afresh in each run, on which its usual answer is another.
    """

    slips: float = 0.0
    rewords: float = 0.0
    moved: float = 0.0

    def reply(self, moved: bool, draw: random.Random) -> Reply:
        right = (draw.random() >= self.slips) != moved
        opening = "".join(draw.choices("abcdefgh", k=8)) if draw.random() < self.rewords else "Found"
        return Reply(f"{opening}.\nAnswer: {4605 if right else 5917}")


UNCHANGED = {
    "deterministic": Server(),
    "2% of replies reworded": Server(rewords=0.02),
    "20% reworded": Server(rewords=0.2),
    "always reworded": Server(rewords=1),
    "always reworded, 10% of answers slip": Server(slips=0.1, rewords=1),
    "answers are coin flips": Server(slips=0.5),
}
CHANGED = {
    "deterministic, every answer moved": (Server(), Server(moved=1)),
    "deterministic, half moved": (Server(), Server(moved=0.5)),
    "deterministic, 20% moved": (Server(), Server(moved=0.2)),
    "always reworded, every answer moved": (Server(rewords=1), Server(rewords=1, moved=1)),
    "always reworded, 10% slip, half moved": (Server(0.1, 1), Server(0.1, 1, moved=0.5)),
    "always reworded, no answer moved": (Server(), Server(rewords=1)),
}


def _request(number: int) -> Request:
    instance = Instance(str(number), "What is the code?", ("4605",), EMPTY, (), Template("", "{context}"), "value")
    return Request("", "", EMPTY, f"Question {number}", 64, 10, instance)


def simulate(before: Server, after: Server, first: int, runs: int) -> tuple[Counter[str], float]:
    """The verdicts of `runs` checks that begin with `first` prompts, and the mean number of calls in a check."""
    draw = random.Random(f"{before} {after} {first}")
    requests = [_request(number) for number in range(MOST_PROMPTS)]
    moved: dict[Request, bool] = {}
    verdicts: Counter[str] = Counter()
    calls = 0

    def ask(asked: Sequence[Request]) -> list[tuple[Request, Reply]]:
        nonlocal calls
        calls += len(asked)
        return [(request, after.reply(moved[request], draw)) for request in asked]

    for _ in range(runs):
        moved = {request: draw.random() < after.moved for request in requests}
        stored = [Stored(request, before.reply(False, draw)) for request in requests]
        verdicts[compare(stored, first, ask).verdict] += 1
    return verdicts, calls / runs


def measure() -> Iterator[Result]:
    worlds = {f"unchanged: {name}": (server, server) for name, server in UNCHANGED.items()}
    worlds |= {f"changed: {name}": pair for name, pair in CHANGED.items()}
    for name, (before, after) in worlds.items():
        for first in (MOST_PROMPTS, FEWEST_PROMPTS):
            verdicts, calls = simulate(before, after, first, RUNS)
            refused = verdicts["changed"] / RUNS
            measured = f"{refused:.2%} refused, {verdicts['doubtful'] / RUNS:.1%} with a caveat, {calls:.0f} calls"
            if before == after:
                yield Result(f"{name}; {first} prompts first", measured, "under 1% refused", refused < 0.01)
            else:
                yield Result(f"{name}; {first} prompts first", measured)
