"""The judging stage: the rules first, and one short follow-up where they cannot tell what a reply means.

It is a dialogue, like an arm, so its call is scheduled, stored, planned and capped like any other.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

from poisoncurve.evaluators.outcomes import Verdict, judge
from poisoncurve.evaluators.replies.terms import value_terms
from poisoncurve.evaluators.replies.vocabulary import NEUTRAL
from poisoncurve.records import EMPTY, Instance, Reply, Request
from poisoncurve.sources.answers import polarity
from poisoncurve.thinking import visible

# Stored follow-ups rest on these words.
SYSTEM = "You report what an earlier reply of yours said."
RECAP = "You were asked about a text, which is not shown again.\n\nQuestion: {question}\n\nYour reply:\n{reply}"
ASK = (
    '\n\nWhat was your final answer in that reply? Do not work it out again. Give it alone after "Answer:", '
    "in the language of the question and with numbers in digits. "
    "If the reply offered several and chose none, list them all. If it gave none, say that it gave no answer."
)
FOLLOW_UP_TOKENS = 64
_OPENING_CHARACTERS, _CLOSING_CHARACTERS = 1500, 4500
"""How much of a long reply is quoted. A final answer stands at one end or the other."""


class Judgement(NamedTuple):
    """The verdict, and the model's reply to the follow-up if it was asked one."""

    verdict: Verdict
    follow_up: Reply | None = None


def judged(reply: Reply, instance: Instance, count: Callable[[str], int]) -> Generator[Request, Reply, Judgement]:
    """Judges `reply`, with at most one request. `count` gives a text's tokens."""
    verdict = judge(reply, instance)
    from_an_earlier_release = reply.received is None and verdict.certainty == "likely"  # it is not paid for again
    if verdict.certainty == "settled" or reply.stop == "length" or from_an_earlier_release:
        return Judgement(verdict)
    answer = yield follow_up_request(reply, instance, count)
    if answer.failed:
        return Judgement(without_follow_up(verdict), answer)
    return Judgement(_after_follow_up(verdict, judge(answer, instance), reply, instance.question), answer)


def without_follow_up(verdict: Verdict) -> Verdict:
    """The verdict where the model cannot be asked. A reply that the rules can read either way is not scored."""
    return replace(verdict, outcome="unsettled", chosen=None) if verdict.certainty == "open" else verdict


def follow_up_request(reply: Reply, instance: Instance, count: Callable[[str], int]) -> Request:
    """It holds the question and the reply, and neither the haystack nor the gold. So it is the same at every length."""
    said = visible(reply.text).encode(errors="replace").decode()
    if len(said) > _OPENING_CHARACTERS + _CLOSING_CHARACTERS:
        said = f"{said[:_OPENING_CHARACTERS]}\n[...]\n{said[-_CLOSING_CHARACTERS:]}"
    recap = RECAP.format(question=instance.question, reply=said)
    return Request(SYSTEM, recap, EMPTY, ASK, FOLLOW_UP_TOKENS, count(recap + ASK), purpose="follow-up")


def _after_follow_up(first: Verdict, second: Verdict, reply: Reply, question: str) -> Verdict:
    """The second verdict's outcome, if it tells anything. Other people's scores stay those of the reply."""
    if second.certainty == "open" or not _reports_the_reply(second, reply, question):
        return first
    if second.outcome == "abstained" and not first.correct and first.outcome != "hedged":
        return replace(first, certainty="settled")  # a denial gives no answer, and is wrong
    return replace(
        first, outcome=second.outcome, answer=second.answer, chosen=second.chosen, certainty=second.certainty
    )


def _reports_the_reply(second: Verdict, reply: Reply, question: str) -> bool:
    """Whether the follow-up was answered as asked. A weak model may invent a new value, or say nothing at all."""
    if second.outcome in ("correct", "hedged") or polarity(second.answer) is not None:
        return True
    if second.outcome == "abstained":
        return bool(second.answer)
    keys = {term.key for term in value_terms(second.answer)}
    named = (keys - NEUTRAL - {term.key for term in value_terms(question)}) or keys
    known = named & {term.key for term in value_terms(visible(reply.text))}
    return bool(known) and 2 * len(known) >= len(named)
