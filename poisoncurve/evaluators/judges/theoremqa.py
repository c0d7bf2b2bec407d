"""TheoremQA's rules: a real number within 4%, an integer after rounding, and a list in any order."""

import json
import math
import re

from poisoncurve.evaluators.judges.choice import judge_choice
from poisoncurve.evaluators.outcomes import Verdict, classify
from poisoncurve.evaluators.solutions import (
    declared_answer,
    expression,
    for_worked_solutions,
    last_line,
    parsed,
    plain,
    seconds,
    truths,
)
from poisoncurve.records import Instance
from poisoncurve.sources.latex import last_boxed

TOLERANCE = 0.04

_THOUSANDS = re.compile(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}\b)")
_SCIENTIFIC = re.compile(r"(?<=\d)[eE]([-+]?)0*(\d+)\b")
_ENCLOSURE = re.compile(r"^(?:\\left)?(?:[\[(]|\\\{)(.*?)(?:\\right)?(?:[\])]|\\\})\.?$")


def judge_theoremqa(text: str, instance: Instance) -> Verdict:
    kind, gold = instance.facts["kind"], instance.answers[0]
    if kind == "option":
        return judge_choice(text, instance)
    declared = declared_answer(text)
    answer = last_line(text) if declared is None else declared
    if kind == "bool":
        # Some of these questions ask for 1 or 0.
        said = truths(plain(answer)) or {digit == "1" for digit in re.findall(r"^[01]\b(?!\.\d)", plain(answer))}
        return classify(answer, right=(gold == "True") in said, rivals=len(said) > 1)
    if kind.startswith("list"):
        wanted, listed = json.loads(gold), re.search(r"\[[^\[\]]*\]", plain(answer))
        values = [_number(part) for part in _ENCLOSURE.sub(r"\1", listed[0] if listed else plain(answer)).split(",")]
    else:
        wanted, values = [json.loads(gold)], [_number(_THOUSANDS.sub("", answer), last_boxed(text) is not None)]
    right = len(values) == len(wanted) and all(
        math.isfinite(value)
        and (round(value) == one if kind.endswith("integer") else abs(value - one) <= TOLERANCE * abs(one))
        for value, one in zip(sorted(values), sorted(wanted), strict=True)
    )
    return classify(answer, right=right)


def _number(text: str, boxed: bool = True) -> float:
    """The value of an expression, or of the last one in a sentence. NaN if it has none."""
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    text = _SCIENTIFIC.sub(r"\\times 10^{\1\2}", re.split(r"=|\\approx|≈", text)[-1]).replace("\\right", "")
    for found in [expression(text)] if boxed else [expression(plain(text).rstrip(".")), parsed(text)]:
        try:
            return timeout(seconds())(lambda value=found[0]: float(value.doit(deep=False).evalf()))()
        except (IndexError, AttributeError, TypeError, ValueError, ArithmeticError, TimeoutException):
            continue
    return math.nan


JUDGE = for_worked_solutions(judge_theoremqa)
