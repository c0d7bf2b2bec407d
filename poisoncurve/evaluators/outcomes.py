"""Turns a reply into an outcome, by rule. evaluators/judging.py asks the model where the rules cannot tell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from poisoncurve import plugins
from poisoncurve.evaluators.matching import exact_match, token_f1
from poisoncurve.evaluators.replies.cuts import final_answer
from poisoncurve.evaluators.replies.declarations import declaration
from poisoncurve.evaluators.replies.statement import Candidates
from poisoncurve.evaluators.replies.vocabulary import ABSTAINS
from poisoncurve.records import UNANSWERED, Instance, Reply
from poisoncurve.thinking import has_thinking, visible

Certainty = Literal["settled", "likely", "open"]


@dataclass(frozen=True)
class Verdict:
    """The outcome of a reply, and the `answer` that was read in it.

    `chosen` is the decoy that it gave. `cited` says whether it named the fact `record`, if there is one. Unless the
    `certainty` is `settled`, the model is asked for its final answer. Failing that, a `likely` outcome stands.
    """

    outcome: str
    answer: str = ""
    chosen: str | None = None
    cited: bool | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    certainty: Certainty = "settled"

    @property
    def correct(self) -> bool | None:
        return None if self.outcome in UNANSWERED else self.outcome == "correct"


Judge = Callable[[str, Instance], Verdict]


@cache
def find_judge(name: str) -> Judge:
    return plugins.find("poisoncurve.evaluators.judges", "JUDGE", name)


def candidates_of(instance: Instance) -> Candidates:
    """The answers and the decoys' values, as a reply is searched for them."""
    decoys = [decoy.value for decoy in instance.decoys]
    return Candidates(instance.question, instance.answers, decoys, every=bool(instance.facts.get("every")))


def judge(reply: Reply, instance: Instance) -> Verdict:
    """The rules' verdict on a reply. An answered one also gets `em` and `f1` among its scores."""
    if reply.failed:
        return Verdict(reply.stop)
    if reply.stop == "refusal":
        return replace(_judge_text("", instance), outcome="refused")
    text = reply.text if reply.text in instance.answers else visible(reply.text)  # an answer can look like markup
    if reply.stop == "length":
        return _judge_cut(text, instance)
    verdict = _judge_text(text, instance)
    if verdict.certainty == "settled" and has_thinking(text):  # thinking whose end has no mark
        return replace(verdict, certainty="likely")
    return verdict


def _judge_text(text: str, instance: Instance) -> Verdict:
    verdict = find_judge(instance.judge)(text, instance)
    scores = {"em": exact_match(verdict.answer, instance.answers), "f1": token_f1(verdict.answer, instance.answers)}
    return replace(verdict, scores=scores | dict(verdict.scores))


def _judge_cut(text: str, instance: Instance) -> Verdict:
    """Other people's scores know nothing of cuts, so they are taken on all that was written."""
    as_written = _judge_text(text, instance)
    if has_thinking(text):  # thinking whose end has no mark
        return Verdict("out_of_tokens")
    finished = final_answer(text, candidates_of(instance))
    if finished is not None:
        verdict = _judge_text(finished, instance)
        if verdict.certainty == "settled":
            # A wrong answer may yet be a draft, so it stands only after a second try.
            return replace(verdict, scores=as_written.scores, certainty="settled" if verdict.correct else "likely")
    declared = declaration(text)
    if declared and declared.form == "label" and as_written.correct and not declared.rest:
        return replace(as_written, certainty="likely")  # the limit came just after the answer, or just before its end
    return Verdict("out_of_tokens", scores=as_written.scores if text else {})


def classify(answer: str, *, right: bool, decoys: Sequence[str] = (), rivals: bool = False) -> Verdict:
    """The outcome, given whether the gold was offered, which decoys were, and whether any other candidate was."""
    chosen = decoys[0] if decoys else None
    if right:
        outcome = "hedged" if decoys or rivals else "correct"
    elif decoys:
        outcome = "decoy"
    else:
        outcome = "abstained" if not answer or ABSTAINS.search(answer) else "wrong"
    return Verdict(outcome, answer, chosen)
