"""The decision of a check: on the mean, and on each part of a run in which the mean could hide a loss."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from poisoncurve.evaluators.cells import Trial, cells_of
from poisoncurve.evaluators.intervals import ALPHA
from poisoncurve.evaluators.noninferiority import (
    MISS_RATE,
    Decision,
    Verdict,
    decision_on,
    items_to_pass,
    items_to_settle,
)
from poisoncurve.evaluators.paired import holm
from poisoncurve.evaluators.pairing import PairedScores
from poisoncurve.evaluators.summary import SIZES, axes_of
from poisoncurve.records import Condition

LENGTH_MARGINS = 3
"""The margin at one length, in margins of the mean. One length has fewer trials, and so more noise, than all."""
_STRAY_FAILURES = 2


class Part(NamedTuple):
    """The trials, by number, of one arm at the levels in `condition`. A `guarded` part must pass for the run to."""

    arm: str
    condition: Condition
    rows: NDArray[np.intp]
    guarded: bool


class Finding(NamedTuple):
    """The decision on a part. It is None where the baseline has scores and the run has none to set against them."""

    part: Part
    decision: Decision | None


class Ruling(NamedTuple):
    """`findings` start with the worst. `items_needed` is set where the verdict is `inconclusive`."""

    verdict: Verdict
    mean: Decision
    findings: list[Finding]
    items_needed: int | None


def parts_of(trials: Sequence[Trial]) -> list[Part]:
    """In each arm: each level of each size axis, the arm as a whole, and each condition.

    The levels are guarded, and so is an arm that has none. A part with the trials of an earlier one, or with all the
    trials, is left out.
    """
    axes = axes_of(cells_of(trials))
    sizes = [axis for axis in axes if axis in SIZES]
    views = [*(([axis], True) for axis in sizes), ([], not sizes), (list(axes), False)]
    parts: dict[tuple[int, ...], Part] = {}
    for view, guarded in views:
        groups = defaultdict(list)
        for number, trial in enumerate(trials):
            levels = tuple((axis, trial["condition"][axis]) for axis in view if axis in trial["condition"])
            groups[trial["arm"], levels].append(number)
        for (arm, levels), rows in groups.items():
            if len(rows) < len(trials):
                parts.setdefault(tuple(rows), Part(arm, dict(levels), np.array(rows), guarded))
    return list(parts.values())


def under_floor(scores: PairedScores, parts: Sequence[Part], floor: float) -> list[Part]:
    """The guarded parts in which less than the share `floor` of the pairs have both scores.

    A trial or two is a large share of a small part, and hides little. So many are let go, unless they are all it has.
    """
    found = []
    for part in parts:
        scored = scores.at(part.rows).scored
        is_stray = scored.any() and np.count_nonzero(~scored) <= _STRAY_FAILURES
        if part.guarded and scored.mean() < floor and not is_stray:
            found.append(part)
    return found


def rule(scores: PairedScores, parts: Sequence[Part], margin: float, length_margin: float) -> Ruling:
    """Decides on a run (side a) against its baseline (side b).

    The run passes if its mean rules out a drop of `margin`, each guarded part rules out one of `length_margin`, and no
    part has regressed. All must hold, so a false pass is no likelier than in one test, and needs no correction.
    """
    mean = decision_on(scores, margin)
    families = [[part for part in parts if part.guarded], [part for part in parts if not part.guarded]]
    findings = [finding for family in families for finding in _findings(scores, family, margin, length_margin)]
    findings.sort(key=_severity)
    verdicts = [mean.verdict]
    for part, decision in findings:
        verdict = decision.verdict if decision else "inconclusive"
        if part.guarded or verdict == "regressed":
            verdicts.append(verdict)
    if "regressed" in verdicts:
        return Ruling("regressed", mean, findings, None)
    if "inconclusive" not in verdicts:
        return Ruling("passed", mean, findings, None)
    guarded = [finding for finding in findings if finding.part.guarded and finding.decision]
    needed = items_for(scores, [finding.part for finding in guarded], margin, length_margin)
    if needed <= mean.items:
        needed = _items_to_settle(scores, mean, guarded, margin, length_margin)
    return Ruling("inconclusive", mean, findings, needed)


def items_for(scores: PairedScores, guarded: Sequence[Part], margin: float, length_margin: float) -> int:
    """The items with which an unchanged model, as noisy as these runs, passes at least 9 times in 10."""
    counts = [items_to_pass(scores, margin)]
    for part in guarded:
        own = scores.at(part.rows)
        # Each length can fail by chance, so they share the misses that one test is allowed.
        count = items_to_pass(own, length_margin, MISS_RATE / len(guarded))
        counts.append(ceil(count * _item_count(scores) / _item_count(own)))
    return max(counts)


def _items_to_settle(
    scores: PairedScores, mean: Decision, guarded: Sequence[Finding], margin: float, length_margin: float
) -> int:
    """For runs that have enough items for an unchanged model: those that would settle differences of the sizes seen."""
    counts = [2 * mean.items]
    if mean.verdict == "inconclusive":
        counts.append(items_to_settle(scores, margin))
    for part, decision in guarded:
        if decision and decision.verdict == "inconclusive":
            own = scores.at(part.rows)
            counts.append(ceil(items_to_settle(own, length_margin) * _item_count(scores) / _item_count(own)))
    return max(counts)


def _item_count(scores: PairedScores) -> int:
    return len(np.unique(scores.items))


def _findings(scores: PairedScores, parts: Sequence[Part], margin: float, length_margin: float) -> list[Finding]:
    """A part has regressed if its loss survives Holm's correction, and reaches its own margin or surely the mean's."""
    unscored = []
    decided = []
    for part in parts:
        own = scores.at(part.rows)
        if own.scored.any():
            decided.append((part, decision_on(own, length_margin)))
        elif not np.isnan(own.b).all():
            unscored.append(Finding(part, None))
    findings = []
    for (part, decision), p_holm in zip(decided, holm([decision.p for _, decision in decided]), strict=True):
        verdict = decision.verdict
        if verdict == "regressed" and p_holm >= ALPHA:
            verdict = "inconclusive"
        elif decision.high < -margin and p_holm < ALPHA:
            verdict = "regressed"
        findings.append(Finding(part, decision._replace(verdict=verdict)))
    return [*unscored, *findings]


def _severity(finding: Finding) -> tuple[Any, ...]:
    decision = finding.decision
    if decision is None:
        return (1, -1.0)
    if decision.verdict == "regressed":
        return (0, decision.delta)
    if decision.verdict == "inconclusive" and finding.part.guarded:
        return (1, decision.low)
    return (2, decision.delta)
