"""Reduces a trial's measurement to a few numbers, so that a summary holds no array as long as a context."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from poisoncurve.evaluators.attention import EPSILONS, Contest, Measurement, passage_scores, rivalry
from poisoncurve.records import Request

DEPTHS = 20
SHARES = ("sink", "wording", "evidence", "decoys", "filler")

_SHOWN_PASSAGES = 80
_SHOWN_CHARACTERS = 600


def features(row: Mapping[str, Any], request: Request, found: Measurement) -> dict[str, Any]:
    """A row of trials.jsonl, with what could be measured of it."""
    gold, profile = found["gold"], found["profile"].astype(np.float64)
    decoys, others = np.setdiff1d(found["decoys"], gold), np.delete(np.arange(len(profile)), gold)
    bands = (2 * others + 1) * DEPTHS // (2 * len(profile))
    sink, filler = found["sink"].item(), np.setdiff1d(others, decoys)
    trial: dict[str, Any] = {
        **row,
        **{name: found[name] for name in ("maxima", "moments", "rejected") if name in found},
        "distractors": len(others),
        "decoy_count": len(decoys),
        "shares": [sink, 1 - sink - profile.sum(), *(profile[part].sum() for part in (gold, decoys, filler))],
        "by_depth": np.stack([np.bincount(bands, weights, DEPTHS) for weights in (profile[others], None)]),
    }
    if row["correct"] is None:  # it was cut off, so no step of it states its answer
        return trial
    if "value" not in found or not (contest := Contest.of(found["value"], gold)).in_view:
        return trial
    scores = passage_scores(found["value"])
    trial |= {name: getattr(contest, name) for name in ("mass", "margin", "lost_to_maximum", "lost_to_dilution")}
    trial |= {"aliased": contest.aliased(), "n_eff": contest.n_eff(), "last": Contest.of(found["last"], gold).margin}
    for name, rivals in (("distractors", scores[others]), ("decoy_count", scores[decoys])):
        if noise := rivalry(contest.gold, rivals):
            trial[f"{name}_noise"] = noise
    if "shift" in found:
        near = np.abs(found["shift"][:, others]) <= np.reshape(EPSILONS, (-1, 1, 1))
        trial["position_aliased"] = near.sum(axis=2).mean(axis=1)
    if row["outcome"] == "decoy" and request.instance:
        given = [decoy.position for decoy in request.instance.decoys if decoy.value == row["chosen"]]
        trial["followed"] = int(scores.argmax()) in given
    return trial


def shaded(request: Request, found: Measurement) -> list[tuple[str, float, str]]:
    """The context as (text, weight over the greatest weight, role). Of a long one, the strongest passages."""
    scores = passage_scores(found["value"])
    roles = dict.fromkeys(found["decoys"].tolist(), "decoy") | dict.fromkeys(found["gold"].tolist(), "gold")
    shown = {*np.argsort(-scores)[:_SHOWN_PASSAGES].tolist(), *found["gold"][:_SHOWN_PASSAGES].tolist()}
    pieces, previous, separator = [], -1, request.haystack.layout.separator
    for position in [*sorted(shown), len(scores)]:
        if position > previous + 1:
            pieces.append((f"[{position - previous - 1:,} more]{separator}", 0.0, ""))
        if (previous := position) < len(scores):
            text, weight = request.haystack[position].text, float(np.exp(scores[position] - scores.max()))
            text = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
            pieces += [(text, round(weight, 3), roles.get(position, "")), (separator, 0.0, "")]
    return pieces
