"""A gate beside the whole context: the quantities of CP Appendix F."""

import warnings
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from poisoncurve.evaluators.cells import Trial, cells_of, condition_key, contrast, estimate
from poisoncurve.evaluators.intervals import ALPHA


def gated(trials: Sequence[Trial]) -> list[Trial]:
    """The trials that bear a gate's notes. One whose call failed has none."""
    return [trial for trial in trials if "k" in trial["details"] and "hit" in trial["details"]]


def break_even(on_hits: float, on_misses: float) -> float | None:
    """The eta at which gated minus raw, (1 - eta) `on_hits` + eta `on_misses`, is 0. None if hits gain nothing.

    It is (1 - eta) A_K + eta a0 = A_N with each side paired. A gate's hits tend to be the easy items, so setting
    them against raw accuracy on all items would credit a gate that changes no answer.
    """
    return on_hits / (on_hits - min(on_misses, 0)) if on_hits > 0 else None


def against_raw(gate: Sequence[Trial], raw: Sequence[Trial]) -> dict[str, Any]:
    """One row of CP Table 14. `raw` may be empty. A hit is a trial in which the gate kept all the evidence."""
    noted = gated(gate)
    hits = [trial for trial in noted if trial["details"]["hit"]]
    misses = [trial for trial in noted if trial["details"]["hit"] is False]
    items = {trial["item"] for trial in hits}
    raw_hits = [trial for trial in raw if trial["item"] in items]
    row: dict[str, Any] = {
        "k": noted[0]["details"]["k"],
        "candidates": _candidates(noted),
        "recall": estimate(noted, lambda trial: trial["details"]["hit"]),
        "saved": 1 - sum(t["tokens"] for t in noted) / sum(t["details"]["whole_tokens"] for t in noted),
        "delta": contrast(gate, raw) if raw else None,
        "delta_em": contrast(gate, raw, _exact_match) if raw else None,
        "use": contrast(hits, raw_hits) if raw_hits else None,
    }
    for side, trials, on_hits in (("gate", gate, hits), ("raw", raw, raw_hits)):
        row[side], row[f"{side}_hits"] = estimate(trials), estimate(on_hits)
        row[f"{side}_em"] = estimate(trials, _exact_match)
        row[f"{side}_f1"] = estimate(trials, lambda trial: trial["scores"].get("f1"))
    if row["use"]:
        lost = contrast(misses, raw) if misses else None
        row["break_even"] = break_even(row["use"]["delta"], lost["delta"] if lost else -row["raw"]["value"])
    return row


def _exact_match(trial: Trial) -> float | None:
    return trial["scores"].get("em")


def interaction(gate: Sequence[Trial], raw: Sequence[Trial]) -> dict[str, dict[str, float]] | None:
    """CP Eq. 38, correct ~ gated x log2 N, with errors clustered by item (by block under `share`).

    N is a condition's median number of passages before the gate: within one length, N tells only how long an item's
    paragraphs are. None where the outcomes leave a slope without a finite estimate.
    """
    import statsmodels.api as sm

    gate = gated(gate)
    sizes = {condition_key(cell.condition): _candidates(cell.trials) for cell in cells_of(gate)}
    rows = [
        (trial["correct"], side, sizes.get(condition_key(trial["condition"])), trial["cluster"])
        for side, trials in enumerate([raw, gate])
        for trial in trials
    ]
    if not (rows := [row for row in rows if row[0] is not None and row[2]]):
        return None
    right, arm, passages, clusters = map(np.array, zip(*rows, strict=True))
    size, groups = np.log2(passages), np.unique(clusters, return_inverse=True)[1]
    design = np.column_stack([np.ones(len(rows)), arm, size, arm * size])
    if groups.max() < design.shape[1] or not all(_overlap(size[arm == side], right[arm == side]) for side in (0, 1)):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # identical arms have a variance of zero, which is met below
        model = sm.GLM(right.astype(float), design, family=sm.families.Binomial())
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
        if not (fit.bse > 1e-6).all():
            return None
    table = np.column_stack([fit.params, fit.conf_int(ALPHA), fit.pvalues]).tolist()
    terms = ("intercept", "gate", "log2 N", "gate x log2 N")
    return {
        term: dict(zip(("delta", "low", "high", "p"), row, strict=True)) for term, row in zip(terms, table, strict=True)
    }


def _candidates(trials: Sequence[Trial]) -> float:
    return median(trial["details"]["candidates"] for trial in trials)


def _overlap(size: Any, right: Any) -> bool:
    """Whether no size separates the right answers from the wrong ones."""
    good, bad = size[right.astype(bool)], size[~right.astype(bool)]
    return bool(len(good) and len(bad) and good.min() < bad.max() and bad.min() < good.max())
