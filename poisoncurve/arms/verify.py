"""`ARM+verify`: a state (CP Eq. 12), an answer from it, an audit of that answer, and calibrated abstention."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from poisoncurve.arms.base import Answer, Arm, ArmKind, Dialogue, Setup
from poisoncurve.arms.excerpts import excerpt
from poisoncurve.arms.gate import development
from poisoncurve.arms.stages import StageOptions, Stages, follows_an_arm, front_arm, lines_of, locate, unfinished
from poisoncurve.evaluators.judging import judged
from poisoncurve.evaluators.replies.declarations import json_object
from poisoncurve.evaluators.replies.vocabulary import ABSTAINS
from poisoncurve.evaluators.selective import lowest_threshold
from poisoncurve.records import Chore, Condition, Instance, Reply, Request
from poisoncurve.settings import Count
from poisoncurve.sources.text import sentences
from poisoncurve.thinking import visible

STATE = (
    '\nDo not answer yet. Reply with one JSON object. "support": a list of the whole sentences or records that the '
    'answer rests on, copied word for word from the text above. "conflicts": a list of those that point to another '
    'answer, copied likewise. "claims": a list of the facts that the support establishes. "abstain": true if the text '
    "does not settle the question, else false."
)
AUDIT = (
    "\nProposed answer: {answer}\nJudge from the text above alone. Reply with one JSON object. "
    '"follows": from 0 to 100, how surely the proposed answer follows from the text. '
    '"rival": from 0 to 100, how surely the best different answer does.'
)
# Empty, since words of ours could match an answer: to a substring score, "I do not know" holds "no".
ABSTENTION = Reply("")


class VerifyOptions(StageOptions):
    risk: float = Field(0.1, ge=0, le=1, description="The share of wrong answers that `+verify` is calibrated to.")
    calibration_items: Count = Field(
        50, ge=1, description="Development questions on which `+verify` sets its threshold, for each condition."
    )


def build(name: str, setup: Setup) -> Arm:
    front, options = front_arm(name, setup), setup.options
    calibration: dict[tuple[Any, ...], dict[str, tuple[float | None, bool]]] = defaultdict(dict)

    def draft(instance: Instance) -> Dialogue:
        """The answer before any threshold. Its margin is None where the trial abstains whatever the threshold."""
        stages = Stages(setup, front, instance)
        reply = yield from stages.call("state", STATE)
        if unfinished(reply):
            return stages.give_up(reply)
        state, seen = _state(visible(reply.text)), stages.shown
        support, quotes = locate(state["support"], seen.haystack)
        conflicts, _ = locate(state["conflicts"], seen.haystack)
        stages.shown, stages.recalled = excerpt(setup, instance, seen, support)
        stages.details |= {"quotes": quotes, "conflicts": len(conflicts), "margin": None, "draft_correct": False}
        if state["abstain"] or not support:
            return stages.answer(ABSTENTION, withheld="state abstains" if state["abstain"] else "no support")
        against = _listed("In conflict with this", [" ".join(conflicts[at]) for at in sorted(conflicts)])
        answer = yield from stages.call("answer", notes=_listed("Claims", state["claims"]) + against)
        judgement = yield from judged(answer, instance, setup.task.tokenizer.count)
        verdict = judgement.verdict
        if verdict.correct is None or verdict.outcome == "refused":
            return replace(stages.answer(answer), judgement=judgement)
        if verdict.outcome == "abstained" or _opens_by_abstaining(verdict.answer):
            return stages.answer(ABSTENTION, withheld="answer abstains")
        proposal = AUDIT.replace("{answer}", " ".join(visible(answer.text).split()))
        audit = yield from stages.call("audit", proposal, against)
        if unfinished(audit):
            return stages.give_up(audit)
        margin = _margin(visible(audit.text))
        withheld = "audit unread" if margin is None else None
        notes = {"draft": verdict.answer, "withheld": withheld, "margin": margin, "draft_correct": verdict.correct}
        return replace(stages.answer(answer, **notes), judgement=judgement)

    def calibrate(instance: Instance) -> Generator[Request, Reply, None]:
        details = (yield from draft(instance)).details
        outcome = details.get("margin"), details.get("draft_correct", False)
        calibration[tuple(instance.condition.items())][instance.item] = outcome

    def chores(conditions: Sequence[Condition]) -> Iterator[Chore]:
        yield from front.chores(conditions)
        for condition in conditions:
            for instance in development(setup.task, condition, options.calibration_items, "calibration_items"):
                yield Chore(calibrate(instance), 3)

    def ask(instance: Instance) -> Dialogue:
        answer = yield from draft(instance)
        threshold = lowest_threshold(calibration[tuple(instance.condition.items())].values(), options.risk)
        details = {**answer.details, "threshold": threshold, "risk": options.risk}
        if "draft" not in details or (None not in (threshold, details["margin"]) and details["margin"] >= threshold):
            return replace(answer, details=details)
        return Answer(ABSTENTION, answer.recalled, details | {"withheld": details["withheld"] or "low margin"})

    return Arm(ask, 3, chores)


def _opens_by_abstaining(answer: str) -> bool:
    """The arm must not act on the gold, so "I do not know. Perhaps X" abstains whether or not X is right."""
    first = "".join(sentences(answer)[:1])
    return bool(ABSTAINS.search(first)) and " but " not in first


def _state(text: str) -> dict[str, Any]:
    """A reply that is no JSON still offers its quotes as support."""
    fields = {key.lower(): value for key, value in (json_object(text) or {"support": lines_of(text)}).items()}
    lists = {key: _strings(fields.get(key)) for key in ("support", "conflicts", "claims")}
    return {**lists, "abstain": str(fields.get("abstain")).lower() in ("true", "yes")}


def _strings(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    flat = [text for one in values for text in (one.values() if isinstance(one, dict) else [one])]
    return [" ".join(text.encode(errors="replace").decode().split()) for text in flat if isinstance(text, str) and text]


def _listed(heading: str, lines: Sequence[str]) -> str:
    return f"\n\n{heading}:" + "".join(f"\n- {line}" for line in lines) if lines else ""


def _margin(text: str) -> float | None:
    """How much more surely the answer follows than its best rival, from -1 to 1. None if the audit does not say."""
    follows, rival = (
        re.findall(rf"\b{key}\W{{1,6}}(\d{{1,3}}(?:\.\d+)?)\b", text, re.I) for key in ("follows", "rival")
    )
    if not follows or max(scores := [float(follows[-1]), float(rival[-1]) if rival else 0.0]) > 100:
        return None
    as_fractions = "." in follows[-1] and max(scores) <= 1
    return round((scores[0] - scores[1]) / (1 if as_fractions else 100), 6)


ARM = ArmKind(lambda name: follows_an_arm(name, "verify"), ("bm25:16+verify", "raw+verify"), build, VerifyOptions)
