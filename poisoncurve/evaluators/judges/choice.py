"""Right if the reply's final answer is the gold option: its letter, or failing any letter its text."""

import re

from poisoncurve.evaluators.matching import phrase
from poisoncurve.evaluators.outcomes import Verdict, classify
from poisoncurve.evaluators.solutions import LONGEST, declared_answer, for_worked_solutions, last_line, plain
from poisoncurve.records import Instance

_OPTION = re.compile(r"^\(([A-Z])\) (.*)$", re.M)
# A bare letter counts only where it cannot be the article, or a symbol in a formula.
_ENDS = r"[).,:/]|$| (?:or|and|because|since|is) |(?<=[A-J]) [-–—(]|(?<![AaIi]) [-–a-z(]"
_LETTER = rf"(?:[Oo]ption |[Cc]hoice )?(?:\(([A-Ja-j])\)|([A-Ja-j])(?={_ENDS}))"
_LEADING = re.compile(_LETTER)
_FURTHER = re.compile(rf"[).]?(?:\s*[,/]\s*|,? or |,? and ){_LETTER}")
_BRACKETED = re.compile(r"(?<!\w)\(([A-J])\)|\b(?:[Oo]ption|[Cc]hoice) ([A-J])\b")


def judge_choice(text: str, instance: Instance) -> Verdict:
    options = {letter: phrase(option) for letter, option in _OPTION.findall(instance.question)}
    readings = ((line, _chosen(plain(line), options)) for line in _answer_lines(text))
    answer, chosen = next((reading for reading in readings if reading[1]), (last_line(text), []))
    right = any(letter in instance.answers for letter in chosen)
    return classify(answer, right=right, rivals=len(set(chosen)) > 1)


def _answer_lines(text: str) -> list[str]:
    """Without a declared answer, the first or the last line, unless it is one of a list of the options."""
    if (declared := declared_answer(text)) is not None:
        return [declared]
    lines = [plain(line[:LONGEST]) for line in text.splitlines() if line.strip()]
    listing = len({match[0].strip("()") for line in lines if (match := _LEADING.match(line.lstrip("-* ")))}) > 1
    return [line for line in lines[:1] + lines[-1:] if not (listing and _LEADING.match(line.lstrip("-* ")))]


def _chosen(answer: str, options: dict[str, str]) -> list[str]:
    if len(answer.strip("().")) > 1 and (spelt := [one for one, option in options.items() if option == phrase(answer)]):
        return spelt
    letters, match = [], _LEADING.match(answer)
    while match:
        letters.append((match[1] or match[2]).upper())
        match = _FURTHER.match(answer, match.end())
    return letters or [first or second for first, second in _BRACKETED.findall(answer)]


JUDGE = for_worked_solutions(judge_choice)
