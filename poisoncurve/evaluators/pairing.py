"""Two runs' trials side by side. Only trials on identical instances make a pair."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poisoncurve.evaluators.cells import Trial, cells_of, decide
from poisoncurve.evaluators.intervals import Floats, mean_difference, proportion
from poisoncurve.evaluators.paired import paired_difference
from poisoncurve.evaluators.summary import arranged
from poisoncurve.records import FAILED

CONTROLS = ("oracle", "closed-book")
MIN_COVERAGE = 0.95


def strict(trial: Trial) -> float:
    """The score that checks and ranks use: running out of tokens is wrong, since models run out on the hard items.

    It is NaN for a failed call, which says nothing of the model.
    """
    return np.nan if trial["outcome"] in FAILED else float(trial["correct"] or 0)


def is_control(arm: str) -> bool:
    """Whether an arm, given by name, shows the model no haystack. A stage after it, as in `oracle+quote`, adds none."""
    return arm.partition("+")[0] in CONTROLS


def tested_arms(arms: Sequence[str]) -> list[str]:
    """The arms that are no control, or all if there is no other."""
    return [arm for arm in arms if not is_control(arm)] or list(arms)


@dataclass(frozen=True)
class Pairing:
    """`a[i]` and `b[i]` are a pair. `changed` has b's trials whose item is another instance in a."""

    a: list[Trial]
    b: list[Trial]
    changed: list[Trial]
    only_a: list[Trial]
    only_b: list[Trial]

    @property
    def reworded(self) -> int:
        """The pairs whose instance was put to the two models in different words, as by different gates."""
        return sum(one["prompt_hash"] != other["prompt_hash"] for one, other in zip(self.a, self.b, strict=True))


def pair(a: Sequence[Trial], b: Sequence[Trial]) -> Pairing:
    """Pairs by condition, arm, item and repeat. Where each side has one arm, those are paired whatever their names."""
    by_arm = any(len({trial["arm"] for trial in side}) > 1 for side in (a, b))

    def keyed(trials: Iterable[Trial]) -> dict[tuple[Any, ...], Trial]:
        return {(frozenset(t["condition"].items()), by_arm and t["arm"], t["item"], t["repeat"]): t for t in trials}

    others, found = keyed(b), Pairing([], [], [], [], [])
    for key, trial in keyed(a).items():
        if (other := others.pop(key, None)) is None:
            found.only_a.append(trial)
        elif other["instance"] != trial["instance"]:
            found.changed.append(other)
        else:
            found.a.append(trial)
            found.b.append(other)
    found.only_b.extend(others.values())
    return found


def differences(pairing: Pairing) -> dict[str, Any]:
    """a minus b for each arm `overall` and in each of the `cells`. Holm's correction is within each list."""
    partners = dict(zip(map(id, pairing.a), pairing.b, strict=True))

    def difference(trials: Iterable[Trial]) -> dict[str, Any]:
        return _difference([(trial, partners[id(trial)]) for trial in trials])

    axes, arms, ours = arranged(cells_of(pairing.a))
    cells: list[Any] = [{"condition": dict(cell.condition), "arm": cell.arm} | difference(cell.trials) for cell in ours]
    overall: list[Any] = [
        {"arm": arm} | difference(trial for trial in pairing.a if trial["arm"] == arm) for arm in arms
    ]
    for family in (cells, overall):
        decide([entry["test"] for entry in family if entry["test"]])
    return {"axes": axes, "arms": arms, "overall": overall, "cells": cells}


def _difference(pairs: Sequence[tuple[Trial, Trial]]) -> dict[str, Any]:
    """Both accuracies are over the pairs that both answered, so that they differ by the test's delta."""
    both = [(x, y) for x, y in pairs if x["correct"] is not None and y["correct"] is not None]
    if not both:
        return {"trials": len(pairs), "a": None, "b": None, "test": None}
    scores = np.array([(x["correct"], y["correct"]) for x, y in both], dtype=np.float64).T
    clusters = np.unique([x["cluster"] for x, _ in both], return_inverse=True)[1]
    (a, b), labels = averaged(scores, [(x["item"], *x["condition"].values()) for x, _ in both], clusters)
    test = paired_difference(a, b, labels)
    # Where few pairs differ they cannot show that an item's conditions move together, so the items bound it too.
    (by_item,), owners = averaged([scores[0] - scores[1]], [x["item"] for x, _ in both], clusters)
    floor = mean_difference(by_item, owners)
    return {
        "trials": len(pairs),
        "a": proportion(a, labels)._asdict(),
        "b": proportion(b, labels)._asdict(),
        "test": test._replace(low=min(test.low, floor.low), high=max(test.high, floor.high))._asdict(),
    }


def averaged(series: Iterable[Floats], keys: Iterable[Hashable], clusters: ArrayLike) -> tuple[list[Floats], ArrayLike]:
    """Each series' mean for each key, and the keys' clusters. The repeats of an item are no further observations."""
    numbers: dict[Hashable, int] = {}
    index = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    _, first, counts = np.unique(index, return_index=True, return_counts=True)
    return [np.bincount(index, values) / counts for values in series], np.asarray(clusters)[first]
