"""The judging stage: the rules first, and one short follow-up where they cannot tell what a reply means.

It is a dialogue, like an arm, so its call is scheduled, stored, planned and capped like any other.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

from poisoncurve.evaluators.outcomes import Verdict, candidates_of, judge
from poisoncurve.evaluators.replies.declarations import declaration
from poisoncurve.evaluators.replies.statement import Statement
from poisoncurve.evaluators.replies.terms import terms_of
from poisoncurve.evaluators.replies.typography import plain_text
from poisoncurve.evaluators.replies.vocabulary import GAVE_NO_ANSWER, NEUTRAL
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
    return Judgement(_after_follow_up(verdict, judge(answer, instance), visible(reply.text), instance), answer)


def without_follow_up(verdict: Verdict) -> Verdict:
    """The verdict where no follow-up tells more. A reply that the rules can read either way is not scored."""
    return replace(verdict, outcome="unsettled", chosen=None) if verdict.certainty == "open" else verdict


def follow_up_request(reply: Reply, instance: Instance, count: Callable[[str], int]) -> Request:
    """It holds the question and the reply, and neither the haystack nor the gold. So it is the same at every length."""
    said = visible(reply.text).encode(errors="replace").decode()
    if len(said) > _OPENING_CHARACTERS + _CLOSING_CHARACTERS:
        said = f"{said[:_OPENING_CHARACTERS]}\n[...]\n{said[-_CLOSING_CHARACTERS:]}"
    recap = RECAP.format(question=instance.question, reply=said)
    return Request(SYSTEM, recap, EMPTY, ASK, FOLLOW_UP_TOKENS, count(recap + ASK), purpose="follow-up")


def _after_follow_up(first: Verdict, second: Verdict, said: str, instance: Instance) -> Verdict:
    """The second verdict's outcome, if it tells anything. Other people's scores stay those of the reply, `said`."""
    if second.certainty == "open" or not _reports_the_reply(first, second, said, instance):
        return without_follow_up(first)
    if second.outcome == "abstained" and first.outcome in ("wrong", "decoy", "abstained"):
        return replace(first, certainty="settled")  # a denial gives no answer, and is wrong
    return replace(
        first, outcome=second.outcome, answer=second.answer, chosen=second.chosen, certainty=second.certainty
    )


def _reports_the_reply(first: Verdict, second: Verdict, said: str, instance: Instance) -> bool:
    """Whether the follow-up was answered as asked. A weak model may invent a new value, or say nothing at all."""
    if second.outcome in ("correct", "hedged") or polarity(second.answer) is not None:
        return True
    if second.outcome == "abstained":
        if GAVE_NO_ANSWER.search(second.answer):
            return True
        # "I don't know" may only mean that the text is not shown. It must not undo an answer that was declared, nor
        # one that was in doubt for naming a decoy: that happens more often as the decoys grow in number.
        names_a_decoy = any(one.role == "decoy" for one in Statement(said, candidates_of(instance)).mentions)
        return bool(second.answer) and not (names_a_decoy or (first.correct and declaration(said)))
    keys = _keys(second.answer)
    named = (keys - NEUTRAL - _keys(instance.question)) or keys
    known = named & _keys(said)
    return bool(known) and 2 * len(known) >= len(named)


def _keys(text: str) -> set[str]:
    return {term.key for term in terms_of(plain_text(text))}
