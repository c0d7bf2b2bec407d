"""Finds the final answer in a worked solution, and compares mathematics with math-verify."""

import logging
import re
import threading
from dataclasses import replace
from functools import lru_cache
from typing import Any

from poisoncurve.errors import require
from poisoncurve.evaluators.outcomes import Judge, Verdict
from poisoncurve.evaluators.replies.declarations import declaration
from poisoncurve.evaluators.replies.reading import read
from poisoncurve.evaluators.replies.statement import Candidates
from poisoncurve.evaluators.replies.vocabulary import REVISES, WARY
from poisoncurve.records import Instance
from poisoncurve.sources.latex import last_boxed

LONGEST = 500
"""Characters of a final answer that are read. The parser's time grows fast with the length."""

_PROSE = re.compile(r"(?<![\\\w])[^\W\d]{2,}\b(?!\()|[~?≠]")
_WRAPPER = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\s*\{([^{}]*)\}")
_TRUTH = re.compile(r"\b(yes|true)\b|\b(no|false)\b", re.I)


def declared_answer(text: str) -> str | None:
    """The last \\boxed, or else the last answer that is declared in another way."""
    boxed = last_boxed(text)
    if boxed is not None:
        return boxed[:LONGEST]
    declared = declaration(text)
    return declared.answer[:LONGEST] if declared else None


def for_worked_solutions(judge: Judge) -> Judge:
    """`judge`, which guesses at the answer of any text, made to say when it is only guessing."""

    def judge_solution(text: str, instance: Instance) -> Verdict:
        declared = declaration(text)
        if declared and last_boxed(declared.answer + declared.rest) is None and not REVISES.search(declared.rest):
            is_a_box = declared.answer == last_boxed(text)
            verdict = judge(text if is_a_box else f"Answer: {declared.answer}", instance)
            is_clear = is_a_box or not WARY.search(_without_truths(declared.answer))
        else:
            verdict = judge(text, instance)
            is_clear = "\n" not in text and not _PROSE.search(_without_truths(plain(text)))
        if is_clear or verdict.outcome == "hedged":
            return verdict
        # The gold's own spelling shows whether it is denied, or is offered as one of several.
        literal = read(text, Candidates(instance.question, instance.answers))
        if literal.outcome == "hedged" and literal.certainty == "settled":
            return replace(verdict, outcome="hedged")
        if verdict.correct and not literal.correct and literal.certainty != "settled":
            return replace(verdict, outcome=literal.outcome, certainty="likely")
        gave_up = verdict.outcome == "abstained" and literal.certainty == "settled"
        return verdict if gave_up else replace(verdict, certainty="likely")

    return judge_solution


def _without_truths(text: str) -> str:
    """A bare "no" or "false" is an answer here, and not a negation."""
    return _TRUTH.sub("", text)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-LONGEST:]


def plain(answer: str) -> str:
    """An answer without LaTeX's text wrappers, dollar signs and emphasis."""
    return re.sub(r"\\?\$|\*\*|`|\\[,;! ()\[\]]", "", _WRAPPER.sub(r"\1", answer.replace("{,}", ","))).strip()


def truths(answer: str) -> set[bool]:
    """Which of yes and no an answer says. One that opens with either has said just that, unless it adds "or"."""
    said = [bool(match[1]) for match in _TRUTH.finditer(answer)]
    return set(said[:1] if re.match(r"\W*(?:yes|true|no|false)\s*[,.:;]", answer, re.I) else said)


def seconds() -> int | None:
    """math-verify limits its time with a signal, which only the main thread can take."""
    return 5 if threading.current_thread() is threading.main_thread() else None


@lru_cache(maxsize=4096)
def parsed(text: str) -> list[Any]:
    """What math-verify finds in `text`: an expression if it can read one, then the text that it came from."""
    require("math", "math_verify")
    import math_verify

    logging.getLogger("math_verify").setLevel(logging.CRITICAL)
    return math_verify.parse(text, parsing_timeout=seconds())


def expression(latex: str) -> list[Any]:
    return parsed(f"$\\boxed{{{latex}}}$")


def equivalent(gold: list[Any], said: list[Any]) -> bool:
    import math_verify

    return math_verify.verify(gold, said, timeout_seconds=seconds())
