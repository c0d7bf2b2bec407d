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
_OR = re.compile(r"\b(?:either|or)\b", re.I)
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
        solution, is_clear = _as_declared(text)
        verdict = judge(solution, instance)
        if verdict.outcome == "hedged":
            _, is_clear = _as_declared(_OR.sub(",", text))
        if is_clear and verdict.outcome in ("correct", "hedged"):
            return verdict
        # The gold's own spelling shows whether it is denied, is one of several, or is in markup that `judge` missed.
        literal = read(text, Candidates(instance.question, instance.answers))
        is_settled = literal.certainty == "settled"
        if is_settled and not literal.correct and (is_clear or verdict.outcome == "abstained"):
            return verdict
        if literal.outcome == "hedged" and is_settled:
            return replace(verdict, outcome="hedged")
        if verdict.correct and not (literal.correct or is_settled):
            return replace(verdict, outcome=literal.outcome, certainty="likely")
        return replace(verdict, certainty="likely")

    return judge_solution


def _as_declared(text: str) -> tuple[str, bool]:
    """The text for a judge of solutions to read, and whether it holds one answer beyond doubt."""
    declared = declaration(text)
    if declared is None or REVISES.search(declared.rest):
        return text, _is_a_truth(text) or not ("\n" in text or _PROSE.search(plain(text)))
    if declared.answer == last_boxed(text):
        return text, True
    return f"Answer: {declared.answer}", _is_a_truth(declared.answer) or not WARY.search(declared.answer)


def _is_a_truth(text: str) -> bool:
    """A bare "no" or "false" is an answer, and not a negation."""
    return bool(_TRUTH.fullmatch(plain(text).rstrip(".")))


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
