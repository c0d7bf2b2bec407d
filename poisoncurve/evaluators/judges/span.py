"""For short answers in free text: as `value`, but an article or a title does not matter."""

import re
from dataclasses import replace

from poisoncurve.evaluators.outcomes import Verdict, candidates_of
from poisoncurve.evaluators.replies import stance
from poisoncurve.evaluators.replies.reading import read
from poisoncurve.evaluators.replies.statement import Candidates, Statement
from poisoncurve.evaluators.replies.terms import value_terms
from poisoncurve.records import Instance
from poisoncurve.sources.text import without_article

_TITLE = re.compile(r"\A(?:Dr|Mr|Mrs|Ms|Prof)\.? (?=\w+ \w)")


def judge_span(text: str, instance: Instance) -> Verdict:
    """For decoys that are other questions' answers, and so often everyday words.

    A long haystack has thousands. If any of them spoilt a right reply, that alone would draw a falling curve. So one
    counts against it only where the reply offers it as an alternative.
    """
    verdict = read(text, _candidates(instance)._replace(everyday_decoys=True))
    if verdict.outcome == "wrong" and instance.hard_negatives:
        chosen = _taken_from_a_hard_negative(verdict.answer, instance)
        if chosen:
            return replace(verdict, outcome="decoy", chosen=chosen)
    return verdict


def judge_short(text: str, instance: Instance) -> Verdict:
    return read(text, _candidates(instance))


def _candidates(instance: Instance) -> Candidates:
    answers = [_TITLE.sub("", without_article(answer)) for answer in instance.answers]
    return candidates_of(instance)._replace(answers=answers)


def _taken_from_a_hard_negative(answer: str, instance: Instance) -> str | None:
    """What the answer adds to the question and the evidence, if one hard negative has all of it."""
    evidence = " ".join(instance.haystack[position].text for position in instance.gold or ())
    statement = Statement(answer, Candidates(f"{instance.question} {evidence}", ()))
    added = statement.new_terms(0, len(statement.text))
    keys = {term.key for term in added}
    passages = ({term.key for term in value_terms(passage)} for passage in instance.hard_negatives)
    if not added or not any(keys <= passage for passage in passages):
        return None
    value = statement.text[added[0].start : added[-1].end]
    is_upheld = stance.upheld(Statement(answer, Candidates(instance.question, (), [value])))
    return value if is_upheld else None


JUDGE = judge_span
