"""Whether a run is no worse than a baseline by more than a margin, and how many items it takes to know."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from poisoncurve.evaluators.bounded import Sample
from poisoncurve.evaluators.intervals import ALPHA
from poisoncurve.evaluators.paired import Change, mean_change
from poisoncurve.evaluators.pairing import PairedScores

Verdict = Literal["passed", "regressed", "inconclusive"]

MARGIN = 0.05
# Planned below the 10% that is promised, since the noise is itself estimated from a run that was too small.
MISS_RATE = 0.03
_SURE = 0.8
_RARE_SHIFT = 0.35
_NEAREST_GAP = 0.25
_MAX_ITEMS = 10_000_000


class Decision(NamedTuple):
    """`delta` is the run minus the baseline. A check sets `items_needed` where it is `inconclusive`.

    `paired` is the change on the pairs that have both scores. `low` and `high` are its interval, widened by what the
    run's missing trials could have been. `p` tests for a change with those trials taken as right.
    """

    verdict: Verdict
    delta: float
    low: float
    high: float
    items: int
    clusters: int
    items_needed: int | None
    p: float
    paired: Change


def decision_on(scores: PairedScores, margin: float = MARGIN) -> Decision:
    """Decides on a run (side a) against its baseline (side b), with NaN where a call failed.

    The run passes if the 95% interval lies above minus the margin. It has regressed if the interval lies below zero and
    the estimate is at or beyond the margin. The run's failed calls count as wrong for the interval's lower end and as
    right for its upper end, so that they bring about neither verdict.
    """
    seen = scores.by_item()
    paired = worst = best = _change(seen)
    if np.isnan(scores.a).any():
        worst = _change(_filled(scores, 0))
        best = _change(_filled(scores, 1))
    low = min(worst.low, paired.low)
    high = max(best.high, paired.high)
    verdict: Verdict = "inconclusive"
    if low > -margin:
        verdict = "passed"
    elif high < 0 and paired.delta <= -margin + 1e-9:
        verdict = "regressed"
    clusters = len(np.unique(seen.clusters))
    return Decision(verdict, paired.delta, low, high, len(seen.items), clusters, None, max(best.p, paired.p), paired)


def items_to_pass(scores: PairedScores, margin: float, miss_rate: float = MISS_RATE) -> int:
    """The items with which an unchanged model, as noisy as these runs, is planned to fail at most at `miss_rate`."""
    return _enough(_unchanged(scores), margin, miss_rate)


def items_to_settle(scores: PairedScores, margin: float) -> int:
    """The items that would tell a difference of the size seen from the margin."""
    items = _filled(scores, 0)
    gap = np.clip(abs(np.mean(items.a - items.b) + margin), _NEAREST_GAP * margin, margin)
    return _enough(_unchanged(scores), float(gap), MISS_RATE)


def _filled(scores: PairedScores, guess: float) -> PairedScores:
    """Each item's means, with `guess` for the run's missing trials."""
    return replace(scores, a=np.nan_to_num(scores.a, nan=guess)).by_item()


def _change(items: PairedScores) -> Change:
    return mean_change(items.a - items.b, items.clusters)


def _unchanged(scores: PairedScores) -> Sample:
    """The items' differences, made symmetric about 0.

    An imagined gain and loss of one trial stand for noise that a small run can miss.
    """
    items = _filled(scores, 0)
    sample = Sample.of(items.a - items.b, items.clusters)
    step = sample.n / np.count_nonzero(~np.isnan(scores.b))
    noise = np.clip(sample.values - sample.mean, -1, 1)
    counts = sample.shares * sample.n / 2
    values, counts = np.concatenate([noise, -noise, [step, -step]]), np.concatenate([counts, counts, [1, 1]])
    shares = counts / counts.sum()
    effect = _planning_effect(sample, float(shares @ values**2))
    return replace(sample, values=values, shares=shares, design_effect=effect, unseen_effect=effect)


def _planning_effect(sample: Sample, variance: float) -> float:
    """An upper bound of the design effect. Few clusters measure it poorly, and may lack the rare one that moves far."""
    degrees, size = max(sample.clusters - 1, 1), sample.n / sample.clusters
    effect = sample.design_effect * degrees / special.chdtri(degrees, _SURE)
    if len(sample.values) > 1:
        effect += (size - 1) * _RARE_SHIFT**2 / sample.clusters / variance
    return float(effect) if size > 1 else 1.0


def _enough(unchanged: Sample, gap: float, miss_rate: float) -> int:
    """The fewest whole clusters' items with which a mean of zero rules out minus `gap`."""
    size = max(round(unchanged.n / unchanged.clusters), 1)
    null = unchanged.spread_at(-gap)
    allowance = special.ndtri(1 - miss_rate) * unchanged.spread_at(0)
    # The normal quantile is the least that Student's can be, so no smaller count will do.
    fewest = ((special.ndtri(1 - ALPHA / 2) * null + allowance) / gap) ** 2
    clusters = max(int(min(fewest, _MAX_ITEMS) / size), 2)
    while clusters * size < _MAX_ITEMS:
        quantile = replace(unchanged, n=clusters * size, clusters=clusters).quantile
        if gap * (clusters * size) ** 0.5 >= quantile * null + allowance:
            break
        clusters += max(clusters // 50, 1)
    return clusters * size
