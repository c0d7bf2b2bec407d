"""CHAMP's answers: yes, no, or mathematics in plain notation, compared by math-verify."""

import re

from poisoncurve.evaluators.outcomes import Verdict, classify
from poisoncurve.evaluators.solutions import (
    declared_answer,
    equivalent,
    expression,
    for_worked_solutions,
    last_line,
    parsed,
    plain,
)
from poisoncurve.records import Instance
from poisoncurve.sources.latex import closing, last_boxed

_NO = re.compile(r"\W*(?:no|none|false|impossible|not possible|does not exist|dne|emptyset|varnothing)\b", re.I)
_YES = re.compile(r"\W*(?:yes|true)\b", re.I)
_CALL = re.compile(r"(?<![A-Za-z\\])(sqrt|floor|C)\(|(\^)\(")
_LATEX = {"sqrt": "\\sqrt{%s}", "floor": "\\lfloor %s \\rfloor ", "C": "\\binom{%s}", "^": "^{%s}"}
_ASSIGNED = re.compile(r"\(?\b([a-z])\s*=\s*(-?\d+)\)?")


def judge_champ(text: str, instance: Instance) -> Verdict:
    answer = declared_answer(text) or last_line(text)
    if word := "no" if _NO.match(plain(answer)) else "yes" if _YES.match(plain(answer)) else None:
        return classify(answer, right=word in instance.answers, rivals=" or " in plain(answer))
    readings = [expression(_latex(plain(answer).rstrip(".")))]
    if last_boxed(text) is None:
        readings.append(parsed(answer))
    golds = [expression(_latex(gold)) for gold in instance.answers if gold not in ("yes", "no")]
    return classify(answer, right=any(equivalent(gold, said) for gold in golds for said in readings))


def _latex(text: str) -> str:
    """Plain notation as LaTeX, with solutions as a list of values or of tuples. LaTeX passes through."""
    text = re.sub(r"\s*,?\s*\b(?:and|or)\b\s*", ", ", text).replace("−", "-").replace("±", "\\pm ")
    text = re.sub(r"\b([a-z])=([a-z])=(-?\d+)", r"\1=\3, \2=\3", text)
    assigned = _ASSIGNED.findall(text)
    if (width := len({name for name, _ in assigned})) > 1 and not _ASSIGNED.sub("", text).strip(", ;"):
        solutions = (sorted(assigned[start : start + width]) for start in range(0, len(assigned), width))
        return ", ".join(f"({', '.join(value for _, value in solution)})" for solution in solutions)
    text = re.sub(r"(?:^|(?<=,))\s*(?:[a-z](?:\([a-z]\))?|\([a-z, ]+\))\s*=", "", text)
    while (call := _CALL.search(text)) and (end := closing(text, call.end() - 1)):
        inside = text[call.end() : end].replace(",", "}{") if call[1] == "C" else text[call.end() : end]
        text = text[: call.start()] + _LATEX[call[1] or call[2]] % inside + text[end + 1 :]
    # Without a sign between them, n(n+1) would be read as a function of n+1.
    text = re.sub(r"(?<![A-Za-z\\])([a-z])\s*(?=\()", r"\1 \\cdot ", re.sub(r"\^(\d{2,})", r"^{\1}", text))
    return re.sub(r"(?<!\\)%", r"\\%", text)


JUDGE = for_worked_solutions(judge_champ)
