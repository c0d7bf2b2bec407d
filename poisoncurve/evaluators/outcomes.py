"""Turns a reply into an outcome."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from poisoncurve import plugins
from poisoncurve.evaluators.matching import exact_match, token_f1
from poisoncurve.evaluators.solutions import declared_answer
from poisoncurve.records import UNANSWERED, Instance, Reply
from poisoncurve.thinking import visible

_ABSTAINS = re.compile(
    r"\b(?:(?:do|does|did)(?: not|n['’]t) (?:know|say|mention|state|provide|contain|specify|include|give|have)"
    r"|(?:cannot|can['’]t|can not|could not|couldn['’]t|unable to) (?:be )?(?:find|found|determine|tell|answer|say)"
    r"|not (?:mentioned|stated|provided|given|specified|found|available|listed|enough information)"
    r"|no (?:information|mention|such)|insufficient information|unknown|unanswerable)",
    re.I,
)
_OBJECTS_TRIED = 64


@dataclass(frozen=True)
class Verdict:
    """`chosen` is the decoy that a reply gave. `cited` says whether it named the fact `record`, if there is one."""

    outcome: str
    answer: str = ""
    chosen: str | None = None
    cited: bool | None = None
    scores: Mapping[str, float] = field(default_factory=dict)

    @property
    def correct(self) -> bool | None:
        return None if self.outcome in UNANSWERED else self.outcome == "correct"


Judge = Callable[[str, Instance], Verdict]


@cache
def find_judge(name: str) -> Judge:
    return plugins.find("poisoncurve.evaluators.judges", "JUDGE", name)


def judge(reply: Reply, instance: Instance) -> Verdict:
    """The outcome of a reply. An answered one also gets `em` and `f1` among its scores."""
    if reply.failed:
        return Verdict(reply.stop)
    text = "" if reply.stop == "refusal" else visible(reply.text)
    if not text and reply.stop == "length":
        return Verdict("out_of_tokens")
    verdict = find_judge(instance.judge)(text, instance)
    scores = {"em": exact_match(verdict.answer, instance.answers), "f1": token_f1(verdict.answer, instance.answers)}
    outcome = "refused" if reply.stop == "refusal" else verdict.outcome
    if reply.stop == "length" and instance.facts.get("worked") and declared_answer(text) is None:
        outcome = "wrong"  # the last number of an unfinished solution is not its answer
    return replace(verdict, outcome=outcome, scores=scores | dict(verdict.scores))


def json_object(text: str) -> dict[str, Any] | None:
    """The last JSON object in `text`, whatever stands around it. Numbers keep their spelling."""
    decoder, found, start = json.JSONDecoder(parse_int=str, parse_float=str, strict=False), None, 0
    for _ in range(_OBJECTS_TRIED):
        if (start := text.find("{", start)) < 0:
            break
        try:
            found, start = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            start += 1
    return found


def stated_answer(text: str) -> str:
    """The `answer` of a reply in JSON, or else the whole reply."""
    fields = {key.lower(): value for key, value in (json_object(text) or {}).items()}
    answer = fields.get("answer", text)
    return (
        "unknown" if answer is None else answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    )


def classify(answer: str, *, right: bool, decoys: Sequence[str] = (), rivals: bool = False) -> Verdict:
    """The outcome, given whether the gold was offered, which decoys were, and whether any other candidate was."""
    chosen = decoys[0] if decoys else None
    if right:
        outcome = "hedged" if decoys or rivals else "correct"
    elif decoys:
        outcome = "decoy"
    else:
        outcome = "abstained" if not answer or _ABSTAINS.search(answer) else "wrong"
    return Verdict(outcome, answer, chosen)
