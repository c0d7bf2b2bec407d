"""RULER's own figures: a score for each task, their mean at each length, and its effective length."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from poisoncurve.evaluators.cells import Score, Trial
from poisoncurve.evaluators.intervals import proportion

THRESHOLD = 0.856
"""Llama-2-7B's mean at 4K tokens, which RULER takes as the bar."""


class Reach(NamedTuple):
    """The longest length whose mean is over the bar, and the same for the ends of the intervals. None if none is."""

    value: int | None
    low: int | None
    high: int | None


def ruler_score(trial: Trial) -> float | None:
    """A reply that was cut off is scored on what it says, as in RULER. A failed call has no score."""
    return trial["scores"].get("ruler", 0.0 if trial["outcome"] == "out_of_tokens" else None)


def task_means(lengths: Mapping[int, Sequence[Trial]], score: Score) -> dict[int, dict[str, Any] | None]:
    """The mean at each length. One that lacks a task has none: near the window, the hard tasks are the first to go."""
    means = {length: task_mean(trials, score) for length, trials in lengths.items()}
    tasks = {task for mean in means.values() if mean for task in mean["tasks"]}
    return {length: mean if mean and mean["tasks"] == tasks else None for length, mean in means.items()}


def task_mean(trials: Sequence[Trial], score: Score = ruler_score) -> dict[str, Any] | None:
    """The mean of the tasks' means, and the `tasks` that have one.

    Its interval is that of the pooled trials, which is on the wide side since it counts the differences between tasks
    as noise. Where tasks have unequal numbers of trials, it is stretched by as much as that moves the mean.
    """
    by_task: dict[str, list[float]] = defaultdict(list)
    values, clusters = [], []
    for trial in trials:
        if (value := score(trial)) is not None:
            by_task[task := trial["condition"]["task"]].append(value)
            values.append(value)
            clusters.append(f"{task}/{trial['cluster']}")
    if not values:
        return None
    pooled, mean = proportion(values, clusters), fmean(map(fmean, by_task.values()))
    low, high = pooled.low + min(mean - pooled.value, 0), pooled.high + max(mean - pooled.value, 0)
    return {"value": mean, "low": max(low, 0), "high": min(high, 1), "tasks": set(by_task)}


def effective_length(
    means: Mapping[int, Mapping[str, Any]], best: Mapping[int, Mapping[str, Any]] | None = None
) -> Reach:
    """The reach of the `means` by length. Its upper end comes from `best`, if failed calls leave room for better."""

    def longest(among: Mapping[int, Mapping[str, Any]], end: str) -> int | None:
        return max((length for length, mean in among.items() if mean[end] > THRESHOLD), default=None)

    return Reach(longest(means, "value"), longest(means, "low"), longest(best or means, "high"))
