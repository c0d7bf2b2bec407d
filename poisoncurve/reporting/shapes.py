"""The shape of each measured curve in a summary: whether it falls, and where it dips or peaks between its ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from poisoncurve.evaluators.cells import condition_key, verdict_of
from poisoncurve.evaluators.pairing import MIN_COVERAGE
from poisoncurve.reporting.sections.contrasts import contrasts_of

Entry = Mapping[str, Any]
Kind = Literal["turns", "trend", "step", "uncorrected", "flat", "too few clusters"]

_PLAIN_DEPTH = 0.25
"""A turn this deep is named even where the trials are too few to be sure of it."""
_MAX_TURNS = 4


class Turn(NamedTuple):
    """A rung, by number, that is `depth` below a rung on each side (a dip) or above one on each side (a peak)."""

    rung: int
    is_dip: bool
    depth: float
    sure: bool


@dataclass(frozen=True)
class Shape:
    """A `curve` of the summary, with each rung's accuracy in `points` and its contrast with the first in `steps`.

    `thin` has the cells along the curve, answered or not, whose coverage is low.
    """

    curve: Entry
    points: Sequence[Entry]
    steps: Sequence[Entry | None]
    thin: Sequence[Entry]

    @property
    def kind(self) -> Kind:
        """What there is to say of the curve.

        A `step` is a rung that differs from the first, where the trend test finds nothing. `uncorrected` is a trend, or
        a difference between the ends, that is significant only before Holm's correction.
        """
        if self.turns:
            return "turns"
        if self.trend in ("lower", "higher"):
            return "trend"
        if self.step is not None:
            return "step"
        if any(verdict.endswith("before correction") for verdict in (self.trend, self.verdict_at(-1))):
            return "uncorrected"
        return "flat" if self.trend == "not detected" else "too few clusters"

    @property
    def trend(self) -> str:
        """The verdict of the trend test."""
        test = self.curve["trend"]
        return verdict_of(test, too_few_clusters=test["verdict"] == "too few clusters") if test else "too few clusters"

    @property
    def step(self) -> int | None:
        """The last rung, by number, that is significantly above or below the first."""
        rungs = [rung for rung in range(len(self.points)) if self.verdict_at(rung) in ("lower", "higher")]
        return rungs[-1] if rungs else None

    @property
    def decays(self) -> bool:
        """Whether the curve ends below its start, by the trend test or by the contrast of its ends."""
        return self.curve["poisoning"][-1] > 0 and "lower" in (self.trend, self.verdict_at(-1))

    @cached_property
    def turns(self) -> list[Turn]:
        """The deepest dips and peaks, in the order of the rungs."""
        turns = [self._turn(rung, is_dip) for rung in range(1, len(self.points) - 1) for is_dip in (True, False)]
        named = [turn for turn in turns if turn.sure or turn.depth >= _PLAIN_DEPTH]
        deepest = sorted(named, key=lambda turn: -turn.depth)[:_MAX_TURNS]
        return sorted(deepest)

    def verdict_at(self, rung: int) -> str:
        """The verdict on a rung minus the first, or nothing if they share no item."""
        test = self.steps[rung]
        return test["verdict"] if test else ""

    def _turn(self, rung: int, is_dip: bool) -> Turn:
        here = self.points[rung]
        sign = 1 if is_dip else -1
        sides = self.points[:rung], self.points[rung + 1 :]
        shoulders = [max(side, key=lambda point: sign * point["value"]) for side in sides]
        depth = min(sign * (shoulder["value"] - here["value"]) for shoulder in shoulders)
        stands_apart = all(other["low"] > here["high"] or other["high"] < here["low"] for other in shoulders)
        # Paired tests see a turn whose intervals overlap: it leaves the first rung, and the last is at least half back.
        leaves = self.verdict_at(rung) == ("lower" if is_dip else "higher")
        start, end = self.points[0]["value"], self.points[-1]["value"]
        comes_back = leaves and sign * (start - end) <= sign * (start - here["value"]) / 2
        return Turn(rung, is_dip, depth, sure=depth > 0 and (stands_apart or comes_back))


def shapes_of(summary: Entry) -> list[Shape]:
    """One shape for each of a summary's curves."""
    cells = {(cell["arm"], condition_key(cell["condition"])): cell for cell in summary["cells"]}
    tests = {(test["axis"], test["arm"], condition_key(test["condition"])): test for test in contrasts_of(summary)}
    shapes = []
    for curve in summary["curves"]:
        axis = curve["axis"]
        places = {n: (curve["arm"], condition_key({**curve["fixed"], axis: n})) for n in summary["axes"][axis]}
        points = [cells[places[n]]["accuracy"] for n in curve["n"]]
        steps = [tests.get((axis, *places[n])) for n in curve["n"]]
        thin = [cells[at] for at in places.values() if at in cells and cells[at]["coverage"] < MIN_COVERAGE]
        shapes.append(Shape(curve, points, steps, thin))
    return shapes
