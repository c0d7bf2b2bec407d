"""Right if the reply's final number is the result of FinQA's annotated program, as far as it is written out."""

import re
from decimal import Decimal

from poisoncurve.evaluators.outcomes import Verdict, classify
from poisoncurve.evaluators.solutions import declared_answer, for_worked_solutions, last_line, plain, truths
from poisoncurve.records import Instance

TOLERANCE = Decimal("0.01")
WHOLE_TOLERANCE = Decimal("0.0001")
GOLD_ROUNDING = Decimal("0.000005")
"""The data set gives its results to five decimals."""

_NUMBER = re.compile(
    r"(?<![\w.])([-−]\s?|\((?=[\d.,%]+\)))?(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d*\.\d+|\d+)\s*(\\?%|percent)?"
)
_YEAR = re.compile(r"\b(?:in|for|of|from|to|and|between|during|year) (?:19|20)\d\d\b(?![.,]\d)")
_FALL = re.compile(r"\b(?:decrease|decline|drop|fall|fell|reduction|loss|down)", re.I)


def judge_finqa(text: str, instance: Instance) -> Verdict:
    declared = declared_answer(text)
    answer, gold = plain(last_line(text) if declared is None else declared), instance.answers[0]
    if gold in ("yes", "no"):
        said = truths(answer)
        return classify(answer, right=(gold == "yes") in said, rivals=len(said) > 1)
    result = re.split("[=≈]", answer)[-1]
    numbers = list(_NUMBER.finditer(_YEAR.sub("", result))) or list(_NUMBER.finditer(result))
    matches = [_matches(one, Decimal(gold), instance.facts["rate"], bool(_FALL.search(answer))) for one in numbers]
    right = bool(matches) and matches[-1 if declared is None else 0]
    return classify(answer, right=right, rivals=not all(matches) and " or " in result)


def _matches(number: re.Match[str], gold: Decimal, rate: bool, fall: bool) -> bool:
    """FinQA gives a rate now as a fraction and now in percent. "A fall of 5" is -5 as well as 5."""
    said = Decimal(number[2].replace(",", "")) * (-1 if number[1] else 1)
    scales = (0, -2) if number[3] else (0, -2, 2) if rate else (0,)
    return any(_close(sign * said.scaleb(scale), gold) for scale in scales for sign in ((1, -1) if fall else (1,)))


def _close(said: Decimal, gold: Decimal) -> bool:
    _, digits, exponent = said.as_tuple()
    rounded = len(digits) > 1 and abs(said - gold) <= Decimal("0.5").scaleb(int(exponent))
    allowed = abs(gold) * (WHOLE_TOLERANCE if gold == int(gold) else TOLERANCE)
    return rounded or abs(said - gold) <= max(allowed, GOLD_ROUNDING)


JUDGE = for_worked_solutions(judge_finqa)
