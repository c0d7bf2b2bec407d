"""95% intervals that hold their coverage near the ceiling and under clustering. See docs/statistics.md."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from statsmodels.stats.proportion import proportion_confint

from poisoncurve.errors import InputError

ALPHA = 0.05
Floats = NDArray[np.float64]

_CONTINUITY = 1 / 3
_MAX_ASSUMED_CORRELATION = 0.1
_ASSUMED_CORRELATION_SCALE = 1.5


class Interval(NamedTuple):
    """An estimate from `n` observations. `design_effect` is how many times clustering multiplied its variance."""

    value: float
    low: float
    high: float
    n: int
    design_effect: float = 1.0


class Clusters(NamedTuple):
    """The sum and the number of the observations in each cluster."""

    sums: Floats
    sizes: Floats

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.sizes.sum())

    @property
    def typical_size(self) -> float:
        return float((self.sizes**2).sum() / self.sizes.sum())

    def design_effect(self, values: Floats) -> float:
        """The cluster-robust variance of the mean over that of independent observations; 1 where it cannot be told."""
        count, spread = len(self.sums), float(values.var(ddof=1)) if len(values) > 1 else 0.0
        if count < 2 or spread < 1e-15:
            return 1.0
        between = float(((self.sums - self.mean * self.sizes) ** 2).sum()) * count / (count - 1)
        return between / (spread * len(values))


def observed(values: ArrayLike, clusters: ArrayLike | None) -> tuple[Floats, Clusters]:
    """The values that are present (None and NaN are unanswered), and their totals by cluster."""
    numbers = np.asarray(values, dtype=np.float64)
    labels: NDArray[Any] = np.arange(numbers.size) if clusters is None else np.asarray(clusters)
    if numbers.ndim != 1 or labels.shape != numbers.shape:
        raise InputError(f"Expected one cluster for each of {numbers.size} values in a flat list, got {labels.size}.")
    present = ~np.isnan(numbers)
    if not present.any():
        raise InputError("There are no answered observations to estimate from.")
    numbers, index = numbers[present], np.unique(labels[present], return_inverse=True)[1]
    return numbers, Clusters(np.bincount(index, numbers).astype(np.float64), np.bincount(index).astype(np.float64))


def proportion(correct: ArrayLike, clusters: ArrayLike | None = None) -> Interval:
    """The mean of scores from 0 to 1.

    Independent scores get Wilson's interval with a continuity correction of a third of a trial. Clustered ones
    get Korn and Graubard's (1998), with a floor on the correlation.
    """
    values, totals = observed(correct, clusters)
    if values.min() < 0 or values.max() > 1:
        raise InputError("A proportion needs scores from 0 to 1.")
    n, count, mean = len(values), len(totals.sums), totals.mean
    if count == n:
        return Interval(mean, *_wilson(float(values.sum()), n), n)
    measured = totals.design_effect(values)
    if count == 1:
        return Interval(mean, 0.0, 1.0, n)
    effect = working_design_effect(measured, totals, min(mean, 1 - mean) * n)
    effective = n / effect * (t_quantile(n - 1) / t_quantile(count - 1)) ** 2
    low, high = proportion_confint(mean * effective, effective, ALPHA, method="beta")
    return Interval(mean, 0.0 if mean == 0 else float(low), 1.0 if mean == 1 else float(high), n, measured)


def mean_difference(differences: ArrayLike, clusters: ArrayLike | None = None, alpha: float = ALPHA) -> Interval:
    """The mean of paired differences from -1 to 1, by Bonett and Price's (2012) adjusted Wald interval.

    One imagined gain and one imagined loss keep it wide where few pairs differ. Clusters scale its variance. It serves
    the tests behind an effective length; a difference that is shown gets `paired.mean_change`.
    """
    values, totals = observed(differences, clusters)
    n, count = len(values), len(totals.sums)
    padded = np.concatenate([values, [-1.0, 1.0]])
    measured, effect, quantile = 1.0, 1.0, float(special.ndtri(1 - alpha / 2))
    if count < n:
        if count == 1:
            return Interval(totals.mean, -1.0, 1.0, n)
        measured = totals.design_effect(values)
        effect = working_design_effect(measured, totals, float(np.abs(values).sum()))
        quantile = t_quantile(count - 1, alpha)
    # The imagined pair counts in effective observations: it is spread over as many real ones as those stand for.
    weights = np.concatenate([np.full(n, 1 / effect), [1.0, 1.0]])
    centre = float(np.average(padded, weights=weights))
    half = quantile * float(np.sqrt(np.average((padded - centre) ** 2, weights=weights) / weights.sum()))
    mean = totals.mean
    return Interval(mean, max(min(centre - half, mean), -1.0), min(max(centre + half, mean), 1.0), n, measured)


def _wilson(successes: float, n: int) -> tuple[float, float]:
    # Uncorrected, coverage dips to 89% near the ceiling; the usual half is more than it takes to mend that.
    step = min(_CONTINUITY, successes, n - successes)
    lows, highs = proportion_confint(np.array([successes - step, successes + step]), n, ALPHA, method="wilson")
    return float(lows[0]) if successes else 0.0, float(highs[1]) if successes < n else 1.0


def working_design_effect(measured: float, totals: Clusters, events: float) -> float:
    """The measured design effect, or more where the `events` (the rarer outcomes) are too few to show a correlation."""
    assumed = min(_MAX_ASSUMED_CORRELATION, _ASSUMED_CORRELATION_SCALE / max(events, 1))
    return max(measured, 1 + (totals.typical_size - 1) * assumed)


def t_quantile(degrees: int, alpha: float = ALPHA) -> float:
    return float(special.stdtrit(degrees, 1 - alpha / 2))
