"""Everything that a run's trials show, as JSON data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import isnan
from statistics import fmean, median
from typing import Any

import numpy as np

from poisoncurve.evaluators import curves
from poisoncurve.evaluators.cells import (
    Cell,
    Score,
    Trial,
    align,
    cells_of,
    contrast,
    correct,
    decide,
    estimate,
    filled,
)
from poisoncurve.evaluators.pairing import is_control

SIZES = ("tokens", "sentences", "records", "documents", "decoys")
"""The settings that count something which competes with the evidence: the N of a poisoning curve."""


def summarise(trials: Sequence[Trial], sizes: Sequence[str] = SIZES) -> dict[str, Any]:
    """`axes` (the settings that vary, with their levels), `arms`, `cells`, `contrasts` and `curves`."""
    axes, arms, cells = arranged(cells_of(trials), sizes)
    contrasts = [test for axis in [*axes, "arm"] for test in _contrasts(cells, axis)]
    found = [curve for axis in axes if axis in sizes for curve in _curves(cells, axis)]
    described = [_describe(cell) for cell in cells]
    return {"axes": axes, "arms": arms, "cells": described, "contrasts": contrasts, "curves": found}


def arranged(cells: Sequence[Cell], sizes: Sequence[str] = SIZES) -> tuple[dict[str, list[Any]], list[str], list[Cell]]:
    """The axes, the arms, and the cells in the order of a table: by arm, with the first axis changing fastest."""
    axes, arms = axes_of(cells, sizes), list(dict.fromkeys(cell.arm for cell in cells))
    rank = {axis: {level: n for n, level in enumerate(levels)} for axis, levels in axes.items()}

    def place(cell: Cell) -> tuple[int, ...]:
        return arms.index(cell.arm), *(rank[axis].get(cell.condition.get(axis), -1) for axis in reversed(axes))

    return axes, arms, sorted(cells, key=place)


def axes_of(cells: Sequence[Cell], sizes: Sequence[str] = SIZES) -> dict[str, list[Any]]:
    """Sizes come first, and numbers in rising order."""
    levels: dict[str, dict[Any, None]] = defaultdict(dict)
    for cell in cells:
        for axis, level in cell.condition.items():
            levels[axis][level] = None
    varying = [axis for axis in dict.fromkeys([*sizes, *levels]) if len(levels.get(axis, ())) > 1]
    return {axis: sorted(levels[axis]) if _numeric(list(levels[axis])) else list(levels[axis]) for axis in varying}


def lines_along(cells: Sequence[Cell], axis: str) -> list[list[Cell]]:
    """The sets of cells that differ in `axis` alone, which may be "arm"."""
    lines: dict[tuple[Any, ...], list[Cell]] = defaultdict(list)
    for cell in cells:
        if axis in (place := {**cell.condition, "arm": cell.arm}):
            lines[tuple(pair for pair in place.items() if pair[0] != axis)].append(cell)
    return [line for line in lines.values() if len(line) > 1]


def _describe(cell: Cell) -> dict[str, Any]:
    """A cell's entry in the summary."""
    trials = cell.trials
    answered = [trial for trial in trials if trial["correct"] is not None]
    right = sum(trial["correct"] for trial in answered)
    chances = [trial["facts"]["chance"] for trial in trials if "chance" in trial["facts"]]
    score_names = dict.fromkeys(name for trial in answered for name in trial["scores"])
    return {
        "condition": dict(cell.condition),
        "arm": cell.arm,
        "trials": len(trials),
        "answered": len(answered),
        "coverage": len(answered) / len(trials),
        "clusters": len({trial["cluster"] for trial in trials}),
        "haystacks": len({trial["haystack"] for trial in trials}),
        "accuracy": estimate(answered),
        "range": [right / len(trials), (right + len(trials) - len(answered)) / len(trials)],
        # A control shows no decoy, so the odds among the decoys are not its own.
        "chance": fmean(chances) if chances and not is_control(cell.arm) else None,
        "capture": estimate(answered, lambda trial: trial["outcome"] == "decoy"),
        "recall": estimate(trials, lambda trial: trial["recalled"]),
        "accuracy_given_recall": estimate([trial for trial in answered if trial["recalled"]]),
        "scores": {name: estimate(answered, _named(name)) for name in score_names},
        "outcomes": dict(Counter(trial["outcome"] for trial in trials)),
        "tokens": median(trial["tokens"] for trial in trials),
        "passages": median(trial["passages"] for trial in trials),
    }


def _named(name: str) -> Score:
    return lambda trial: trial["scores"].get(name)


def _numeric(levels: list[Any]) -> bool:
    return all(isinstance(level, int | float) for level in levels)


def _contrasts(cells: Sequence[Cell], axis: str) -> list[dict[str, Any]]:
    """Each level of an axis minus its first level. Levels that ask different items have no pairs, and no contrast."""
    family = []
    for first, *others in lines_along(cells, axis):
        baseline = first.arm if axis == "arm" else first.condition[axis]
        for cell in others:
            if test := contrast(cell.trials, first.trials):
                family.append(
                    {"axis": axis, "condition": dict(cell.condition), "arm": cell.arm, "baseline": baseline} | test
                )
    decide(family)
    return family


def _curves(cells: Sequence[Cell], axis: str) -> list[dict[str, Any]]:
    found = []
    for line in lines_along(cells, axis):
        answered = [cell for cell in line if any(trial["correct"] is not None for trial in cell.trials)]
        if len(answered) > 1:
            found.append(_curve(answered, axis, _effective_length(line, axis)))
    decide([curve["trend"] for curve in found if curve["trend"]])
    return found


def _effective_length(line: list[Cell], axis: str) -> curves.EffectiveLength | None:
    """On every rung that was asked, answered or not."""
    sizes = np.array([cell.condition[axis] for cell in line], dtype=np.float64)
    rungs = [cell.trials for cell in line]
    scores, clusters = align(rungs)
    if all(trial["correct"] is not None for rung in rungs for trial in rung):
        return curves.effective_length(sizes, scores, clusters, (scores, scores))
    worst = align(rungs, filled(correct, 0))[0]
    best = align(rungs, filled(correct, 1))[0]
    return curves.effective_length(sizes, scores, clusters, (worst, best))


def _curve(line: list[Cell], axis: str, reach: curves.EffectiveLength | None) -> dict[str, Any]:
    sizes = np.array([cell.condition[axis] for cell in line], dtype=np.float64)
    scores, clusters = align([cell.trials for cell in line])
    accuracy = np.nanmean(scores, axis=0)
    trend = curves.trend_test(scores, clusters)
    fits = {}
    if len(line) > 2:
        paper = curves.fit_decay(sizes, accuracy)
        fits = curves.fit_curves(sizes, scores, clusters)
        fits["paper"] = paper._asdict() | {"r2": None if isnan(paper.r2) else paper.r2}
    return {
        "axis": axis,
        "arm": line[0].arm,
        "fixed": {key: level for key, level in line[0].condition.items() if key != axis},
        "n": [cell.condition[axis] for cell in line],
        "accuracy": accuracy.tolist(),
        "short_accuracy": float(accuracy[0]),
        "poisoning": (accuracy[0] - accuracy).tolist(),
        "trend": dict(zip(("delta", "p", "clusters"), trend, strict=True)) if trend else None,
        "effective_length": reach._asdict() if reach else None,
        "fits": fits,
    }
