"""The sentences that describe a summary's curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from poisoncurve.reporting import wording
from poisoncurve.reporting.shapes import Shape

_MAX_SENTENCES = 4
_MAX_THIN = 3

Summary = Mapping[str, Any]


def headlines(summary: Summary, shapes: Sequence[Shape]) -> list[str]:
    """A sentence for each curve, or a tally where an axis has many."""
    found = []
    for axis in dict.fromkeys(shape.curve["axis"] for shape in shapes):
        along = [shape for shape in shapes if shape.curve["axis"] == axis]
        if len(along) <= _MAX_SENTENCES:
            found += [_sentence(summary, shape) for shape in along]
        else:
            found += _tally(summary, axis, along)
    return found


def where(summary: Summary, shape: Shape) -> str:
    """What sets a curve apart from the others along its axis."""
    curve = shape.curve
    return wording.place(curve["fixed"], summary["axes"], curve["arm"] if len(summary["arms"]) > 1 else None)


def label(shape: Shape) -> str:
    """The shape in a few words, for a table."""
    if shape.kind == "turns":
        words = " and ".join(dict.fromkeys("dip" if turn.is_dip else "peak" for turn in shape.turns))
        words += "" if any(turn.sure for turn in shape.turns) else ", perhaps by chance"
        return f"decay, with a {words}" if shape.decays else words
    if shape.kind == "trend":
        word = "decay" if shape.trend == "lower" else "rise"
        return word if shape.verdict_at(-1).startswith(shape.trend) else f"{word} in the trend, not between the ends"
    if shape.kind == "step" and shape.step is not None:
        return f"{shape.verdict_at(shape.step)} at {wording.level(shape.curve['n'][shape.step])}"
    if shape.kind == "uncorrected":
        return "a change only before correction"
    return "no decay detected" if shape.kind == "flat" else "too few clusters to tell"


def reach(shape: Shape) -> str:
    """The effective length, with its interval."""
    length = shape.curve["effective_length"]
    if not length:
        return wording.MISSING
    if length["value"] is None:
        return f"beyond the range tested (lower bound {wording.level(length['low'])})"
    high = "beyond the range tested" if length["high"] is None else wording.level(length["high"])
    return f"{wording.level(length['value'])} [{wording.level(length['low'])}, {high}]"


def _tally(summary: Summary, axis: str, shapes: Sequence[Shape]) -> list[str]:
    decays = [shape for shape in shapes if shape.decays]
    if decays:
        steepest = max(decays, key=lambda shape: shape.curve["poisoning"][-1])
        count = f"Decay with {axis} is detected on {len(decays)} of {len(shapes)} curves."
        found = [f"{count} The steepest: {_sentence(summary, steepest)}"]
    elif all(shape.trend == "too few clusters" for shape in shapes):
        found = [f"There are too few clusters for any trend with {axis} to be significant. Raise items."]
    else:
        found = [f"Decay with {axis} is detected on 0 of {len(shapes)} curves."]
    dips = [(turn, shape) for shape in shapes for turn in shape.turns if turn.is_dip]
    if dips:
        _, deepest = max(dips, key=lambda dip: (dip[0].sure, dip[0].depth))
        count = f"Accuracy dips on {len({id(shape) for _, shape in dips})} of the {len(shapes)} curves along {axis}."
        found.append(f"{count} The clearest: {_sentence(summary, deepest)}")
    thin = sum(bool(shape.thin) for shape in shapes)
    if thin:
        found.append(f"On {thin} of the {len(shapes)} curves along {axis}, a rung has many unanswered trials.")
    return found


def _sentence(summary: Summary, shape: Shape) -> str:
    place = where(summary, shape)
    sentences = [f"With {place}, accuracy {_course(shape)}" if place else f"Accuracy {_course(shape)}"]
    axis = shape.curve["axis"]
    if shape.thin:
        gaps = [
            f"{cell['trials'] - cell['answered']:,} of {cell['trials']:,} at {wording.level(cell['condition'][axis])}"
            for cell in shape.thin[:_MAX_THIN]
        ]
        more = ", and more" if len(shape.thin) > _MAX_THIN else ""
        sentences.append(f"This leaves out the unanswered trials: {', '.join(gaps)} {axis}{more}.")
    falls = shape.decays or any(turn.is_dip and turn.sure for turn in shape.turns)
    if (falls or shape.thin) and axis != "decoys" and shape.curve["effective_length"]:
        sentences.append(f"The effective length in {axis} is {reach(shape)}.")
    return " ".join(sentences)


def _course(shape: Shape) -> str:
    """What accuracy does, as the rest of a sentence."""
    first = _point(shape, 0)
    last = _point(shape, -1)
    if shape.kind == "turns":
        is_sure = any(turn.sure for turn in shape.turns)
        if not shape.decays:
            doubt = "" if is_sure else " On so few trials that may be chance."
            return f"is {first}, {_turns(shape)}, and is {last}.{doubt}"
        doubt = "" if is_sure else " On so few trials, any rise along the way may be chance."
        return f"falls from {first} to {last} ({_decay_p(shape)}). On the way it {_turns(shape)}.{doubt}"
    if shape.kind == "trend":
        rises = shape.trend == "higher"
        gain = shape.points[-1]["value"] - shape.points[0]["value"]
        if gain > 0 if rises else gain < 0:
            return f"{'rises' if rises else 'falls'} from {first} to {last} (trend p {_trend_p(shape)})."
        trend = f"{'rising' if rises else 'falling'} trend between them (p {_trend_p(shape)})"
        return f"is {first} and {last}, with a {trend}."
    if shape.kind == "step" and shape.step is not None:
        test = shape.steps[shape.step]
        assert test
        verb = "falls" if test["delta"] < 0 else "rises"
        ending = "" if shape.step == len(shape.points) - 1 else f", and is {last}"
        return f"{verb} from {first} to {_point(shape, shape.step)} (p {wording.p_value(test['p_holm'])}){ending}."
    if shape.kind == "uncorrected":
        return f"is {first} and {last}: a change shows, but only before Holm's correction. Raise items."
    if shape.kind == "flat":
        return f"is {first} and {last}: no decay detected."
    return f"is {first} and {last}. There are too few clusters for any trend to be significant: raise items."


def _turns(shape: Shape) -> str:
    text = ""
    was_dip = None
    for turn in shape.turns:
        if turn.is_dip == was_dip:
            text += " and "
        else:
            text += ", dips to " if turn.is_dip else ", peaks at "
        text += _point(shape, turn.rung)
        was_dip = turn.is_dip
    return text.removeprefix(", ")


def _point(shape: Shape, rung: int) -> str:
    return f"{wording.share(shape.points[rung])} at {wording.level(shape.curve['n'][rung])} {shape.curve['axis']}"


def _trend_p(shape: Shape) -> str:
    return wording.p_value(shape.curve["trend"]["p_holm"])


def _decay_p(shape: Shape) -> str:
    """The p of the test that found the decay: the trend's, or else that between the ends."""
    ends = shape.steps[-1]
    if shape.trend == "lower" or not ends:
        return f"trend p {_trend_p(shape)}"
    return f"p {wording.p_value(ends['p_holm'])}"
