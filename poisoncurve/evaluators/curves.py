"""The shape of accuracy against a size N: fits, a test of decay, and the effective length."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

from poisoncurve.errors import InputError
from poisoncurve.evaluators.intervals import ALPHA, Floats, mean_difference, observed
from poisoncurve.evaluators.paired import sign_flip_test

EFFECTIVE_SHARE = 0.85
_BAND_RESAMPLES = 300
_BAND_POINTS = 33
_EDGE = 1e-6


class Decay(NamedTuple):
    a0: float
    q: float
    r2: float


class EffectiveLength(NamedTuple):
    """Sizes from the ladder. None stands for "beyond the range tested"."""

    value: float | None
    low: float
    high: float | None


def fit_decay(n: ArrayLike, accuracy: ArrayLike) -> Decay:
    """The least-squares fit of a0 + (1 - a0) q^N (CP Eq. 14). `r2` is NaN where accuracy does not vary."""
    sizes, values = np.asarray(n, dtype=np.float64), np.asarray(accuracy, dtype=np.float64)
    if (
        sizes.shape != values.shape
        or len(np.unique(sizes)) < 2
        or not np.isfinite(sizes + values).all()
        or sizes.min() < 0
    ):
        raise InputError("A decay fit needs one accuracy for each of at least two different sizes, none negative.")

    def solve(log_rate: float) -> tuple[float, float]:
        kept = np.exp(-np.exp(log_rate) * sizes)
        a0 = float(np.clip((values - kept) @ (1 - kept) / ((1 - kept) @ (1 - kept)), 0, 1))
        return float(((a0 + (1 - a0) * kept - values) ** 2).sum()), a0

    grid = np.log(_rates(sizes, 200, slowest=1e-6))
    best = int(np.argmin([solve(point)[0] for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    log_rate = optimize.minimize_scalar(lambda x: solve(x)[0], bounds=bounds, options={"xatol": 1e-10}).x
    (residual, a0), spread = solve(log_rate), float(((values - values.mean()) ** 2).sum())
    return Decay(a0, float(np.exp(-np.exp(log_rate))), 1 - residual / spread if spread > 1e-15 else float("nan"))


def fit_curves(sizes: Floats, scores: Floats, clusters: NDArray[Any]) -> dict[str, Any]:
    """Three models fitted by binomial likelihood to `scores` (item by size, NaN where unanswered).

    `decay` is a0 + (a1 - a0) q^N, with a band from resampling clusters; `logistic` is linear in log2 N (in log2 (N + 1)
    if N starts at 0); `flat` is one number. `aic` treats trials as independent, so it only ranks the three.
    """
    index = np.unique(clusters, return_inverse=True)[1]
    hits, tries = np.zeros((2, index.max() + 1, len(sizes)))
    np.add.at(hits, index, np.nan_to_num(scores))
    np.add.at(tries, index, ~np.isnan(scores))
    hit, tried = hits.sum(axis=0), tries.sum(axis=0)
    offset = float(sizes.min() == 0)
    grid = np.geomspace(sizes.min() + offset, sizes.max() + offset, _BAND_POINTS) - offset

    a0, a1, rate, likelihood = (
        float(x[0]) for x in _fit_floor_and_start(sizes, hit[None], tried[None], _rates(sizes, 300))
    )
    random = np.random.default_rng(0)
    weights = random.multinomial(len(hits), np.full(len(hits), 1 / len(hits)), _BAND_RESAMPLES)
    # Rates close together near the estimate, where resamples of a large study fall, and far apart for a small one.
    tried_rates = np.clip(rate * np.exp(np.sinh(np.linspace(-6, 6, 33)) / 30), *_rates(sizes, 2))
    # Draws from Jeffreys' prior keep the band open where every trial was right, or none.
    extra_hits, extra_misses = random.gamma(0.5, size=(2, _BAND_RESAMPLES, len(sizes)))
    counts = weights @ hits + extra_hits, weights @ tries + extra_hits + extra_misses
    floors, starts, rates, _ = _fit_floor_and_start(sizes, *counts, tried_rates)
    curves = floors[:, None] + (starts - floors)[:, None] * np.exp(-rates[:, None] * grid)
    low, high = np.quantile(curves, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    fitted = a0 + (a1 - a0) * np.exp(-rate * grid)
    level = float(hit.sum() / tried.sum())
    intercept, slope, logistic_likelihood = _fit_logistic(np.log2(sizes + offset), hit, tried)
    return {
        "decay": {"a0": a0, "a1": a1, "q": float(np.exp(-rate)), "aic": 6 - 2 * likelihood},
        "logistic": {"intercept": intercept, "slope": slope, "aic": 4 - 2 * logistic_likelihood},
        "flat": {"value": level, "aic": 2 - 2 * float(_log_likelihood(np.full(len(sizes), level), hit, tried))},
        "band": {
            "n": grid.tolist(),
            "value": fitted.tolist(),
            "low": np.minimum(low, fitted).tolist(),
            "high": np.maximum(high, fitted).tolist(),
        },
    }


def logistic_curve(fits: dict[str, Any]) -> Floats:
    """The logistic fit at the sizes of the band."""
    sizes, fit = np.array(fits["band"]["n"]), fits["logistic"]
    return special.expit(fit["intercept"] + fit["slope"] * np.log2(sizes + (sizes[0] == 0)))


def trend_test(scores: Floats, clusters: NDArray[Any]) -> tuple[float, float, int] | None:
    """(direction, p, clusters) of a linear trend over the columns' ranks, on the items answered throughout."""
    slopes = scores @ (2 * np.arange(scores.shape[1]) - (scores.shape[1] - 1))
    if np.isnan(slopes).all():
        return None
    sums = observed(slopes, clusters)[1].sums
    return float(np.sign(sums.sum())), sign_flip_test(sums), len(sums)


def effective_length(
    sizes: Floats, scores: Floats, clusters: NDArray[Any], bounds: tuple[Floats, Floats] | None = None
) -> EffectiveLength | None:
    """The last size before accuracy first falls below 85% of that at the shortest size.

    `scores` is item by size, with NaN where unanswered. `bounds` is the same with unanswered trials as wrong, and as
    right; there NaN is an item that was not asked. By default, an item with any score was asked at every size.

    The interval inverts paired tests: it runs from before the first size that may be below to before the first that
    surely is (Bonferroni over the sizes). Unanswered trials never help. They count against the model in the value and
    at the lower end, and for it at the upper end. None if nothing is right at first, or the sizes ask different items.
    """
    worst, best = bounds or _bounds(scores)
    start = scores[:, :1]
    started = not np.isnan(start).all()
    least = worst[:, 1:] - EFFECTIVE_SHARE * best[:, :1]
    most = best[:, 1:] - EFFECTIVE_SHARE * worst[:, :1]
    if (started and not np.nansum(start)) or np.isnan(least).all(axis=0).any():
        return None
    # An item with no answer at the shortest size has no accuracy to fall from.
    gaps = worst[:, 1:] - EFFECTIVE_SHARE * start if started else least
    falls = np.nansum(gaps, axis=0) < -1e-9
    may_fall = falls | [mean_difference(gap, clusters).low < 0 for gap in least.T]
    must_fall = [mean_difference(gap, clusters, ALPHA / most.shape[1]).high < 0 for gap in most.T]

    def before_first(below: ArrayLike) -> float | None:
        return float(sizes[np.argmax(below)]) if np.any(below) else None

    low = before_first(may_fall)
    return EffectiveLength(before_first(falls), float(sizes[-1]) if low is None else low, before_first(must_fall))


def _bounds(scores: Floats) -> tuple[Floats, Floats]:
    """The scores with the unanswered as wrong, and as right."""
    present = ~np.isnan(scores)
    shares_items = (present & present[:, :1]).any(axis=0)
    if present[:, 0].any() and (present.any(axis=0) & ~shares_items).any():
        return scores, scores  # the sizes ask different items, so a gap is no unanswered trial
    unanswered = ~present & present.any(axis=1, keepdims=True)
    return np.where(unanswered, 0.0, scores), np.where(unanswered, 1.0, scores)


def _rates(sizes: Floats, count: int, slowest: float = 0.02) -> Floats:
    """Values of -log q, from nearly no decay over the ladder to all of it by the first step."""
    return np.geomspace(slowest / sizes.max(), 12 / sizes[sizes > 0].min(), count)


def _log_likelihood(p: Floats, hits: Floats, tries: Floats) -> Floats:
    p = np.clip(p, _EDGE, 1 - _EDGE)
    return (hits * np.log(p) + (tries - hits) * np.log1p(-p)).sum(axis=-1)


def _fit_floor_and_start(sizes: Floats, hits: Floats, tries: Floats, rates: Floats) -> tuple[Floats, ...]:
    """(a0, a1, -log q, log-likelihood) for each row of counts.

    At a fixed q the model is linear in a0 and a1, so all rows and rates are fitted at once by Fisher scoring: hundreds
    of times faster than an optimiser call for each resample.
    """
    kept = np.exp(-rates[:, None] * sizes)
    lost = 1 - kept
    hits, tries = hits[:, None], tries[:, None]
    shares, p = hits / np.maximum(tries, 1), (hits + 0.5) / (tries + 1)
    for _ in range(8):
        weight = tries / np.maximum(p * (1 - p), 1e-4)
        ll, lk, kk, ly, ky = (
            (weight * x).sum(axis=-1) + 1e-12
            for x in (lost * lost, lost * kept, kept * kept, lost * shares, kept * shares)
        )
        a0 = np.clip((ly * kk - ky * lk) / np.maximum(ll * kk - lk * lk, 1e-12), 0, 1)
        a1 = np.clip((ky - a0 * lk) / kk, 0, 1)
        a0 = np.clip((ly - a1 * lk) / ll, 0, 1)
        a1 = np.clip((ky - a0 * lk) / kk, 0, 1)
        fitted = a0[..., None] * lost + a1[..., None] * kept
        p = (p + 3 * fitted) / 4  # damped: undamped steps can swing between the edges
    likelihood = _log_likelihood(fitted, hits, tries)
    rows, best = np.arange(len(hits)), likelihood.argmax(axis=1)
    return a0[rows, best], a1[rows, best], rates[best], likelihood[rows, best]


def _fit_logistic(x: Floats, hits: Floats, tries: Floats) -> tuple[float, float, float]:
    design = np.stack([np.ones_like(x), x - x.mean()], axis=1)

    def loss(beta: Floats) -> tuple[float, Floats]:
        p = special.expit(design @ beta)
        return -float(_log_likelihood(p, hits, tries)), design.T @ (tries * p - hits)

    # Bounded, so that a perfect or a perfectly separated result still has a finite fit.
    fit = optimize.minimize(loss, np.zeros(2), jac=True, bounds=[(-20, 20)] * 2)
    return float(fit.x[0] - fit.x[1] * x.mean()), float(fit.x[1]), -float(fit.fun)
