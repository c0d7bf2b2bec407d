"""Checks by simulation that the 95% intervals cover and that the tests keep their level.

A cluster's accuracy is drawn from a beta distribution, which near the ceiling puts most failures in a few clusters.
The two sides of a pair have their own cluster effects, and half the items are equally hard on both.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.harness import Result
from poisoncurve.evaluators.curves import EFFECTIVE_SHARE, effective_length, trend_test
from poisoncurve.evaluators.intervals import ALPHA, Floats, observed, proportion
from poisoncurve.evaluators.paired import mean_change, sign_flip_test

ACCURACIES = (0.5, 0.8, 0.9, 0.95, 0.99)
SIZES = np.array([1.0, 2.0, 4.0, 8.0])


class Design(NamedTuple):
    clusters: int
    size: int
    correlation: float
    accuracy: float

    @property
    def labels(self) -> Floats:
        return np.repeat(np.arange(self.clusters, dtype=float), self.size)

    def draw(self, accuracies: list[float], runs: int) -> Floats:
        """Scores by run, item and condition."""
        random, mean = np.random.default_rng([round(1000 * x) for x in (*self, *accuracies)]), np.array(accuracies)
        shape = (runs, self.clusters, 1, len(mean))
        weight = 1 / self.correlation - 1 if self.correlation else 0
        rates = random.beta(mean * weight, (1 - mean) * weight, shape) if weight else np.broadcast_to(mean, shape)
        own = random.random((runs, self.clusters, self.size, len(mean)))
        hardness = np.where(random.random((*own.shape[:3], 1)) < 0.5, own[..., :1], own)
        return (hardness < rates).reshape(runs, -1, len(mean)).astype(float)


class Rate(NamedTuple):
    rate: float
    width: float = 0.0


def exact_accuracy(items: int) -> Rate:
    """For independent items, the least coverage over accuracies from 0.5 to 0.99, summed and not simulated."""
    low, high = np.array([proportion(np.arange(items) < right)[1:3] for right in range(items + 1)]).T
    truth = np.linspace(0.5, 0.99, 491)[:, None]
    chance = stats.binom.pmf(np.arange(items + 1), items, truth)
    return Rate((chance * ((low <= truth) & (truth <= high))).sum(axis=1).min(), (chance @ (high - low)).mean())


def accuracy(design: Design, runs: int) -> Rate:
    found = [proportion(run[:, 0], design.labels)[1:3] for run in design.draw([design.accuracy], runs)]
    return _covering(found, design.accuracy)


def difference(design: Design, runs: int, drop: float) -> Rate:
    drawn = design.draw([design.accuracy, design.accuracy - drop], runs)
    return _covering([mean_change(run[:, 0] - run[:, 1], design.labels)[1:3] for run in drawn], drop)


def reach(design: Design, runs: int) -> Rate:
    """The effective length is 2 by a hair on both sides, the hardest case for its interval."""
    shares = [1, EFFECTIVE_SHARE + 0.001, EFFECTIVE_SHARE - 0.001, 0.6]
    drawn = design.draw([design.accuracy * share for share in shares], runs)
    found = [length for run in drawn if (length := effective_length(SIZES, run, design.labels))]
    return _covering([(np.log2(one.low), np.log2(one.high or 2 * SIZES[-1])) for one in found], 1.0)


def false_contrast(design: Design, runs: int) -> Rate:
    drawn = design.draw([design.accuracy] * 2, runs)
    sums = (observed(run[:, 0] - run[:, 1], design.labels)[1].sums for run in drawn)
    return Rate(float(np.mean([sign_flip_test(one) < ALPHA for one in sums])))


def false_trend(design: Design, runs: int) -> Rate:
    tests = [trend_test(run, design.labels) for run in design.draw([design.accuracy] * 4, runs)]
    return Rate(float(np.mean([test[1] < ALPHA for test in tests if test])))


def _covering(intervals: list[tuple[float, ...]], truth: float) -> Rate:
    low, high = np.array(intervals).T
    return Rate(float(np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high))), float(np.mean(high - low)))


def measure(runs: int = 2000) -> Iterator[Result]:
    exact = [exact_accuracy(items) for items in (*range(20, 61), 80, 100, 150, 200, 300, 400, 600, 800)]
    yield _coverage("accuracy, 20 to 800 independent items (exact)", exact, True)
    shapes = ((8, 3), (8, 20), (20, 10), (40, 5), (40, 20))
    families = {
        "independent": [Design(n, 1, 0, p) for n, p in product((20, 60, 200, 800), ACCURACIES)],
        "correlation up to 0.1": [Design(*s, r, p) for s, r, p in product(shapes, (0.03, 0.1), ACCURACIES)],
        "correlation 0.3": [Design(*s, 0.3, p) for s, p in product(shapes[1::3], ACCURACIES)],
    }
    for name, designs in families.items():
        promised = name != "correlation 0.3"
        if name != "independent":
            yield _coverage(f"accuracy, {name}", [accuracy(d, runs) for d in designs], promised)
        differences = [difference(d, runs, drop) for d in designs for drop in (0, 0.033, 0.2)]
        yield _coverage(f"paired difference, {name}", differences, promised)
        yield _coverage(
            f"effective length (width in rungs), {name}", [reach(d, runs // 2) for d in designs[::2]], promised
        )
        for what, check in (("contrast", false_contrast), ("trend", false_trend)):
            worst = max(check(design, runs).rate for design in designs[::5])  # accuracy 0.5, where ties are fewest
            yield Result(f"false alarms of a {what}, {name}", f"at most {worst:.1%}", "at most 6%", worst <= 0.06)


def _coverage(what: str, rates: list[Rate], promised: bool) -> Result:
    worst, width = min(one.rate for one in rates), np.mean([one.width for one in rates])
    measured = f"coverage at least {worst:.1%} over {len(rates)} cases, mean width {width:.3f}"
    return Result(what, measured, "at least 93%", worst >= 0.93) if promised else Result(what, measured)
