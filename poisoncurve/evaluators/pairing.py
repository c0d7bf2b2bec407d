"""Two runs' trials side by side. Only trials on identical instances make a pair."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from poisoncurve.evaluators.cells import Trial
from poisoncurve.evaluators.intervals import Floats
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


@dataclass(frozen=True)
class PairedScores:
    """Two sides' scores, with NaN where a side has none, and the item and cluster of each pair."""

    a: Floats
    b: Floats
    items: NDArray[Any]
    clusters: NDArray[Any]

    @classmethod
    def of(cls, a: Sequence[float | None], b: Sequence[float | None], trials: Sequence[Trial]) -> Self:
        """Takes a score of each side for each of the `trials`, which give the items and clusters."""
        items = np.unique([trial["item"] for trial in trials], return_inverse=True)[1]
        clusters = np.unique([trial["cluster"] for trial in trials], return_inverse=True)[1]
        return cls(np.array(a, dtype=np.float64), np.array(b, dtype=np.float64), items, clusters)

    @property
    def scored(self) -> NDArray[np.bool_]:
        """Which pairs have a score on both sides."""
        return ~np.isnan(self.a - self.b)

    def at(self, rows: NDArray[Any]) -> Self:
        """The pairs that a mask, or an array of their numbers, picks."""
        return type(self)(self.a[rows], self.b[rows], self.items[rows], self.clusters[rows])

    def by_item(self) -> Self:
        """One pair for each item: its means over its scored pairs. Repeats and conditions are no further items."""
        kept = self.at(self.scored)
        items, first, index, counts = np.unique(kept.items, return_index=True, return_inverse=True, return_counts=True)
        a = np.bincount(index, kept.a) / counts
        b = np.bincount(index, kept.b) / counts
        return type(self)(a, b, items, kept.clusters[first])
