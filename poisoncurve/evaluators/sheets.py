"""One arm of a run as arrays of items by conditions: all that a leaderboard keeps of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poisoncurve.evaluators.cells import Trial, condition_key
from poisoncurve.evaluators.intervals import Floats
from poisoncurve.evaluators.pairing import MIN_COVERAGE
from poisoncurve.evaluators.summary import SIZES
from poisoncurve.records import ANSWERED, FAILED, UNANSWERED, Condition

# The outcomes that each count is of. Giving no answer, as by running out of tokens, is scored as wrong.
_COUNTS = {
    "trials": (*ANSWERED, *UNANSWERED),
    "scored": (*ANSWERED, *(outcome for outcome in UNANSWERED if outcome not in FAILED)),
    "answered": ANSWERED,
    "right": ("correct",),
    "decoy": ("decoy",),
    "over": ("too_long", "truncated"),
}


@dataclass(frozen=True, eq=False)
class Sheet:
    """`grid` has each of `_COUNTS`, and `cost`. `instances` are hashes, with 0 where there was no trial.

    `planned` is the study's `items`, and `stopped` says that the run ended before it had sent them all.
    """

    items: NDArray[np.str_]
    clusters: NDArray[np.str_]
    conditions: dict[str, Condition]
    instances: NDArray[np.int64]
    grid: dict[str, Floats]
    planned: int
    repeats: int
    skipped: frozenset[str]
    stopped: bool

    def spread(self, items: NDArray[np.str_], keys: Sequence[str]) -> dict[str, Floats]:
        """The grid, laid out on sorted `items` and on `keys` that include its own."""
        at = np.searchsorted(items, self.items)[:, None], [keys.index(key) for key in self.conditions]
        wider = {name: np.zeros((len(items), len(keys))) for name in self.grid}
        for name, values in self.grid.items():
            wider[name][at] = values
        return wider

    def reaches(self, key: str) -> bool:
        """Whether a condition is one of this model's: neither skipped nor beyond a window that was unknown.

        A model that answers a real share of any condition this long has the room for it, whatever it refused.
        """
        if key not in self.conditions:
            return self.stopped and key not in self.skipped
        column = list(self.conditions).index(key)
        if 2 * self.grid["over"][:, column].sum() <= self.grid["trials"][:, column].sum():
            return True
        as_long = [_is_as_long(other, self.conditions[key]) for other in self.conditions.values()]
        scored = self.grid["scored"][:, as_long].sum(axis=0)
        trials = self.grid["trials"][:, as_long].sum(axis=0)
        return bool((scored > (1 - MIN_COVERAGE) * trials).any())

    def expected(self, grid: Mapping[str, Floats], columns: NDArray[np.bool_]) -> float:
        """The trials that some conditions should have, sent or not."""
        return float(np.maximum(grid["trials"].sum(axis=0), self.planned * self.repeats)[columns].sum())

    def coverage(self, grid: Mapping[str, Floats], columns: NDArray[np.bool_]) -> float:
        """The share of those trials that have a score."""
        return float(grid["scored"][:, columns].sum() / max(self.expected(grid, columns), 1))

    def agrees(self, other: "Sheet") -> bool:
        """Whether both are on the same instances wherever they overlap, and overlap in all but the rungs reached."""
        _, ours, theirs = np.intersect1d(self.items, other.items, assume_unique=True, return_indices=True)
        lacking = (len(ours) < len(one.items) and not rival.stopped for one, rival in ((self, other), (other, self)))
        if self.planned != other.planned or any(lacking):
            return False
        keys = [key for key in self.conditions if key in other.conditions]
        a = self.instances[ours][:, [list(self.conditions).index(key) for key in keys]]
        b = other.instances[theirs][:, [list(other.conditions).index(key) for key in keys]]
        both = (a != 0) & (b != 0)
        return bool(both.any() and (a == b)[both].all())


def _is_as_long(condition: Condition, other: Condition) -> bool:
    return all(condition.get(size, 0) >= other[size] for size in SIZES if size in other)


def sheet_of(trials: Sequence[Trial], planned: int, skipped: Iterable[Condition] = (), stopped: bool = False) -> Sheet:
    places: dict[tuple[Any, ...], int] = {}
    columns = np.array([places.setdefault(tuple(t["condition"].items()), len(places)) for t in trials])
    items, first, rows = np.unique([t["item"] for t in trials], return_index=True, return_inverse=True)
    shape, at = (len(items), len(places)), rows * len(places) + columns

    def total(values: Any) -> Floats:
        return np.bincount(at, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    codes = {outcome: n for n, outcome in enumerate(_COUNTS["trials"])}
    outcomes = np.array([codes[t["outcome"]] for t in trials])
    grid = {name: total(np.isin(outcomes, [codes[kind] for kind in kinds])) for name, kinds in _COUNTS.items()}
    grid["cost"] = total(np.array([t["cost"] for t in trials], dtype=np.float64))
    instances = np.zeros(shape, dtype=np.int64)
    instances[rows, columns] = [hash(t["instance"]) | 1 for t in trials]
    return Sheet(
        items=items,
        clusters=np.array([trials[n]["cluster"] for n in first]),
        conditions={condition_key(dict(place)): dict(place) for place in places},
        instances=instances,
        grid=grid,
        planned=planned,
        repeats=max(t["repeat"] for t in trials) + 1,
        skipped=frozenset(map(condition_key, skipped)),
        stopped=stopped,
    )


def tables_of(sheets: Sequence[Sheet]) -> list[list[int]]:
    """The sheets' numbers in groups, each on one set of instances with at least one condition that all have."""
    groups: list[list[int]] = []
    for n in sorted(range(len(sheets)), key=lambda n: (sheets[n].stopped, -len(sheets[n].conditions))):
        for group in groups:
            common = set(sheets[n].conditions).intersection(*(sheets[m].conditions for m in group))
            if common and all(sheets[n].agrees(sheets[m]) for m in group):
                group.append(n)
                break
        else:
            groups.append([n])
    return groups
