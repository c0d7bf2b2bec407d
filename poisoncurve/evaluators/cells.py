"""Trials grouped by condition and arm, and what each group shows alone or beside another."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poisoncurve.evaluators.intervals import ALPHA, Floats, proportion
from poisoncurve.evaluators.paired import holm, paired_difference
from poisoncurve.records import Condition

Trial = Mapping[str, Any]
Score = Callable[[Trial], float | None]


def correct(trial: Trial) -> float | None:
    return trial["correct"]


def filled(score: Score, guess: float) -> Score:
    """The same score, with `guess` for a trial that has none."""

    def scored(trial: Trial) -> float:
        value = score(trial)
        return guess if value is None else value

    return scored


@dataclass(frozen=True)
class Cell:
    """The trials of one arm under one condition."""

    condition: Condition
    arm: str
    trials: list[Trial]


def condition_key(condition: Condition) -> str:
    return json.dumps(condition, sort_keys=True)


def cells_of(trials: Iterable[Trial]) -> list[Cell]:
    """In order of first appearance."""
    groups: dict[tuple[Any, ...], list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[tuple(trial["condition"].items()), trial["arm"]].append(trial)
    return [Cell(group[0]["condition"], arm, group) for (_, arm), group in groups.items()]


def estimate(trials: Sequence[Trial], score: Score = correct) -> dict[str, Any] | None:
    """The mean score and its interval, over the trials that have one.

    Repeats are averaged first. They may be copies of one another, which near the ceiling no data could show.
    """
    scored = [(value, trial) for trial in trials if (value := score(trial)) is not None]
    if any(trial.get("repeat") for _, trial in scored):
        repeats = defaultdict(list)
        for value, trial in scored:
            repeats[trial["item"], trial["arm"], *trial["condition"].items()].append((value, trial))
        scored = [(fmean(value for value, _ in group), group[0][1]) for group in repeats.values()]
    if not scored:
        return None
    return proportion([value for value, _ in scored], [trial["cluster"] for _, trial in scored])._asdict()


def align(groups: Sequence[Sequence[Trial]], score: Score = correct) -> tuple[Floats, NDArray[Any]]:
    """Each item's mean score in each group, with NaN where it has none, and each item's cluster."""
    clusters = {trial["item"]: trial["cluster"] for group in groups for trial in group}
    rows = {item: row for row, item in enumerate(clusters)}
    scores = np.full((len(rows), len(groups)), np.nan)
    for column, group in enumerate(groups):
        at = np.array([rows[trial["item"]] for trial in group], dtype=np.int64)
        values = np.array([score(trial) for trial in group], dtype=np.float64)
        sums, counts = (np.bincount(at, weights, len(rows)) for weights in (np.nan_to_num(values), ~np.isnan(values)))
        np.divide(sums, counts, out=scores[:, column], where=counts > 0)
    return scores, np.array(list(clusters.values()))


def contrast(a: Sequence[Trial], b: Sequence[Trial], score: Score = correct) -> dict[str, Any] | None:
    """a minus b on the items that both answered; None if there are none."""
    scores, clusters = align([a, b], score)
    if np.isnan(scores).any(axis=1).all():
        return None
    difference = paired_difference(scores[:, 0], scores[:, 1], clusters)
    return difference._asdict() | {"bootstrap": list(difference.bootstrap)}


def decide(family: Sequence[dict[str, Any]]) -> None:
    """Adds `p_holm` and `verdict` to tests that have `delta`, `p` and `clusters`, and are read together.

    A test that is significant alone, and not after Holm's correction, is `higher before correction` or `lower before
    correction`: its own interval leaves out 0, so it cannot be called undetected.
    """
    for test, adjusted in zip(family, holm([test["p"] for test in family]), strict=True):
        smallest_p = 2.0 ** (1 - test["clusters"])
        test["p_holm"] = adjusted
        test["verdict"] = verdict_of(test, too_few_clusters=smallest_p * len(family) >= ALPHA)


def verdict_of(test: Mapping[str, Any], too_few_clusters: bool) -> str:
    """The verdict on a test that has `delta`, `p` and `p_holm`."""
    direction = "higher" if test["delta"] > 0 else "lower"
    if test["p_holm"] < ALPHA:
        return direction
    if test["p"] < ALPHA:
        return f"{direction} before correction"
    return "too few clusters" if too_few_clusters else "not detected"
