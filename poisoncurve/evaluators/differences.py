"""One run minus another, overall and in each cell."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poisoncurve.evaluators.cells import Trial, cells_of, decide
from poisoncurve.evaluators.intervals import proportion
from poisoncurve.evaluators.paired import paired_difference
from poisoncurve.evaluators.pairing import PairedScores, Pairing
from poisoncurve.evaluators.summary import arranged


def differences(pairing: Pairing) -> dict[str, Any]:
    """a minus b for each arm `overall` and in each of the `cells`. Holm's correction is within each list."""
    partners = dict(zip(map(id, pairing.a), pairing.b, strict=True))

    def difference(trials: Sequence[Trial]) -> dict[str, Any]:
        return _difference(trials, (partners[id(trial)] for trial in trials))

    axes, arms, ours = arranged(cells_of(pairing.a))
    cells: list[Any] = [{"condition": dict(cell.condition), "arm": cell.arm} | difference(cell.trials) for cell in ours]
    overall: list[Any] = [
        {"arm": arm} | difference([trial for trial in pairing.a if trial["arm"] == arm]) for arm in arms
    ]
    for family in (cells, overall):
        decide([entry["test"] for entry in family if entry["test"]])
    return {"axes": axes, "arms": arms, "overall": overall, "cells": cells}


def _difference(ours: Sequence[Trial], theirs: Iterable[Trial]) -> dict[str, Any]:
    """Both accuracies are over the pairs that both answered, so that they differ by the test's delta."""
    scores = PairedScores.of([trial["correct"] for trial in ours], [trial["correct"] for trial in theirs], ours)
    if not scores.scored.any():
        return {"trials": len(ours), "a": None, "b": None, "test": None}
    items = scores.by_item()
    test = paired_difference(items.a, items.b, items.clusters)
    return {
        "trials": len(ours),
        "a": proportion(items.a, items.clusters)._asdict(),
        "b": proportion(items.b, items.clusters)._asdict(),
        "test": test._asdict() | _counts(scores, ours),
    }


def _counts(scores: PairedScores, trials: Sequence[Trial]) -> dict[str, int]:
    """The pairs, and those gained and lost. An item makes one pair in each condition, however often it is repeated."""
    numbers: dict[tuple[Any, ...], int] = {}
    instances = [numbers.setdefault((trial["item"], *trial["condition"].values()), len(numbers)) for trial in trials]
    pairs = replace(scores, items=np.array(instances)).by_item()
    return {"n": len(pairs.a), "gained": int((pairs.a > pairs.b).sum()), "lost": int((pairs.a < pairs.b).sum())}
