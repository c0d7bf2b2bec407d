"""Differences between two results on the same items, and exact tests of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from poisoncurve.errors import InputError
from poisoncurve.evaluators.bounded import Sample
from poisoncurve.evaluators.intervals import ALPHA, Clusters, Floats, observed

RESAMPLES = 10_000
_EXACT_STEPS = 20_000_000
_DENOMINATOR = 720_720 * 10_000
"""Sums are counted in these parts, of which a mean over any number of repeats up to 16 is a whole number."""
_CELLS_AT_ONCE = 2_000_000


class Change(NamedTuple):
    """A mean paired difference, its 95% interval and its exact p. The interval leaves out 0 just when p is under 5%."""

    delta: float
    low: float
    high: float
    p: float


class Difference(NamedTuple):
    """`delta` is a minus b, over the `n` pairs in `clusters` clusters with both sides answered.

    `low` and `high` are the interval to quote. `bootstrap` is the percentile interval, for comparison with papers: it
    is too narrow near the ceiling. `gained` and `lost` count the pairs where a is above and below b.
    """

    delta: float
    low: float
    high: float
    p: float
    bootstrap: tuple[float, float]
    n: int
    clusters: int
    gained: int
    lost: int


def paired_difference(a: ArrayLike, b: ArrayLike, clusters: ArrayLike | None = None) -> Difference:
    """Compares scores from 0 to 1, pair by pair. A pair with None or NaN on either side is left out."""
    first, second = np.asarray(a, dtype=np.float64), np.asarray(b, dtype=np.float64)
    if first.shape != second.shape:
        raise InputError(f"Paired results must be of one length, not {first.size} and {second.size}.")
    values, totals = observed(first - second, clusters)
    if np.abs(values).max() > 1:
        raise InputError("A paired difference needs scores from 0 to 1.")
    change = mean_change(first - second, clusters)
    gained = int((values > 0).sum())
    lost = int((values < 0).sum())
    return Difference(*change, _bootstrap(totals), len(values), len(totals.sums), gained, lost)


def mean_change(differences: ArrayLike, clusters: ArrayLike | None = None) -> Change:
    """Takes each item's difference, from -1 to 1 or NaN, and its cluster. Gives the interval that every page quotes."""
    totals = observed(differences, clusters)[1]
    interval = Sample.of(differences, clusters).interval()
    change = Change(totals.mean, interval.low, interval.high, sign_flip_test(totals.sums))
    return reconciled(change)


def reconciled(change: Change) -> Change:
    """Gives the exact test the last word on whether an interval holds 0.

    Where the two disagree, the end that faces 0 becomes Miettinen's (1976) test-based limit: the one that a normal
    estimate with this p would have.
    """
    excludes_zero = change.low > 0 or change.high < 0
    if excludes_zero == (change.p < ALPHA):
        return change
    standard_error = abs(change.delta) / max(-special.ndtri(change.p / 2), 1e-9)
    reach = float(special.ndtri(1 - ALPHA / 2) * standard_error)
    if change.delta > 0:
        return change._replace(low=max(change.delta - reach, -1.0))
    return change._replace(high=min(change.delta + reach, 1.0))


def sign_flip_test(sums: Floats) -> float:
    """The two-sided p of flipping the sign of each cluster's sum. With clusters of one pair it is McNemar's exact test.

    It is exact for whole numbers and simple fractions. Seeded flips estimate it for others, and for huge studies.
    """
    whole = np.rint(sums * _DENOMINATOR).astype(np.int64)
    if not len(moved := whole[whole != 0]):
        return 1.0
    moved //= (unit := int(np.gcd.reduce(np.abs(moved))))
    sizes, counts = np.unique(np.abs(moved), return_counts=True)
    # The test needs the distribution of the positive sums' total, up to the smaller of the two totals that were seen.
    tail = int(min(moved[moved > 0].sum(), -moved[moved < 0].sum())) + len(moved) // unit  # ties, once rounded
    if len(sizes) == 1:
        return min(1.0, 2 * float(stats.binom.cdf(tail, len(moved), 0.5)))
    if tail * len(moved) > _EXACT_STEPS:
        random = np.random.default_rng(0)
        totals = sum(size * random.binomial(count, 0.5, RESAMPLES) for size, count in zip(sizes, counts, strict=True))
        return float((np.sum(np.minimum(totals, sizes @ counts - totals) <= tail) + 1) / (RESAMPLES + 1))
    mass = np.zeros(tail + 1)
    mass[0] = 1.0
    for size, count in zip(sizes, counts, strict=True):
        weights = stats.binom.pmf(np.arange(min(count, tail // size) + 1), count, 0.5)
        before, mass = mass, np.zeros(tail + 1)
        for taken, weight in enumerate(weights):
            mass[taken * size :] += weight * before[: tail + 1 - taken * size]
    return min(1.0, 2 * float(mass.sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment of a family of p-values. statsmodels' own runs a full garbage collection at each call."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def _bootstrap(totals: Clusters) -> tuple[float, float]:
    # Clusters with the same sum and size are interchangeable, so one multinomial draw resamples them all.
    kinds, counts = np.unique(np.stack(totals, axis=1), axis=0, return_counts=True)
    random, step = np.random.default_rng(0), max(1, min(RESAMPLES, _CELLS_AT_ONCE // len(kinds)))
    drawn = [random.multinomial(counts.sum(), counts / counts.sum(), step) @ kinds for _ in range(0, RESAMPLES, step)]
    sums, sizes = np.concatenate(drawn).T
    low, high = np.quantile(sums / sizes, [ALPHA / 2, 1 - ALPHA / 2], method="inverted_cdf")
    return float(low), float(high)
