"""Right if math-verify finds the reply's final answer equivalent to the gold."""

import re

from poisoncurve.evaluators.outcomes import Verdict, classify
from poisoncurve.evaluators.solutions import (
    LONGEST,
    declared_answer,
    equivalent,
    expression,
    for_worked_solutions,
    last_line,
    parsed,
    plain,
)
from poisoncurve.records import Instance
from poisoncurve.sources.latex import last_boxed

_PROSE = re.compile(r"(?<![\\\w{])[A-Za-z]{3,} | [A-Za-z]{3,}\b")


def judge_math(text: str, instance: Instance) -> Verdict:
    answer = declared_answer(text) or last_line(text)
    # The search for an answer passes over LaTeX without delimiters, which is how a terse model replies.
    bare = last_boxed(text) is None and not _PROSE.search(plain(answer)) and "$" not in answer.replace("\\$", "")
    said = expression(answer.rstrip(".")) if bare else parsed(text[-10 * LONGEST :])
    return classify(answer, right=any(equivalent(expression(gold), said) for gold in instance.answers))


JUDGE = for_worked_solutions(judge_math)
