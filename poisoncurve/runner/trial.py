"""One instance, arm and repeat, from its first request to its row in the result table."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from poisoncurve.adapters import Model
from poisoncurve.arms import Answer, Arm
from poisoncurve.arms.base import Dialogue
from poisoncurve.errors import RunError
from poisoncurve.evaluators.judging import FOLLOW_UP_TOKENS, Judgement, judged
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import Chore, Instance, Reply, Request, Usage
from poisoncurve.runner.retry import with_retries
from poisoncurve.study import Study

_INSTRUCTIONS = 256
_ANSWER_CHARACTERS = 500


def later_tokens(tokens: int, max_tokens: int, more: int) -> int:
    """The longest that each of `more` requests after one of `tokens` may be: it, the replies, and new instructions."""
    return tokens + more * max_tokens + _INSTRUCTIONS


def follow_up_size(question_tokens: int, reply_tokens: int) -> tuple[int, int]:
    """The prompt's tokens and the `max_tokens` of the follow-up to a reply of that length. A trial has at most one."""
    return question_tokens + reply_tokens + _INSTRUCTIONS, FOLLOW_UP_TOKENS


@dataclass(eq=False)
class Errand:
    """A chore on its way through the scheduler. Trials rest on its result, so a failed call stops the run."""

    chore: Chore
    requests: list[Request] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)

    @property
    def calls_to_come(self) -> int:
        """The most calls that may be made after the open one, besides retries and a follow-up."""
        return max(self.chore.calls - sum(request.purpose == "task" for request in self.requests), 0)

    def advance(self, reply: Reply | None = None) -> Request | None:
        if reply is not None:
            if reply.failed:
                raise RunError(f"A call that the trials depend on failed ({reply.stop}): {reply.detail}")
            self.replies.append(reply)
        try:
            self.requests.append(next(self.chore.dialogue) if reply is None else self.chore.dialogue.send(reply))
        except StopIteration:
            return None
        return self.requests[-1]


@dataclass(eq=False)
class Trial:
    """`number` orders trials.jsonl, `place` is the item's rank in the study, and `calls` the most that it may make."""

    number: int
    instance: Instance
    arm: str
    repeat: int
    dialogue: Dialogue
    place: int = 0
    calls: int = 1
    requests: list[Request] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    answer: Answer | None = None
    served: bool = False

    @property
    def calls_to_come(self) -> int:
        """The most calls that may be made after the open one, besides retries and a follow-up."""
        return max(self.calls - sum(request.purpose == "task" for request in self.requests), 0)

    def advance(self, reply: Reply | None = None) -> Request | None:
        """Takes the reply to the last request, if it has come. Gives the open request, or None once all is over."""
        if reply is None and (self.requests or self.answer):
            return None if self.answer else self.requests[-1]
        if reply is not None:
            self.replies.append(reply)
            if reply.failed and not self._is_following_up():
                self.answer = Answer(reply, None)
                return None
        try:
            request = next(self.dialogue) if reply is None else self.dialogue.send(reply)
        except StopIteration as end:
            self.answer = end.value
            return None
        self.requests.append(replace(request, repeat=self.repeat) if self.repeat else request)
        return self.requests[-1]

    def _is_following_up(self) -> bool:
        """A failed follow-up does not end the trial: the reply that it asks about is still there to judge."""
        asked = [request for request in self.requests if request.purpose != "retry"]
        return asked[-1].purpose == "follow-up"

    @property
    def judgement(self) -> Judgement:
        """How a finished trial was scored. One that ended in a failed call never came to the judging stage."""
        assert self.answer is not None
        return self.answer.judgement or Judgement(judge(self.answer.reply, self.instance))

    def row(self) -> dict[str, Any]:
        """The trial's line of trials.jsonl. docs/formats.md explains the fields."""
        assert self.answer is not None
        instance = self.instance
        reply = self.answer.reply
        judgement = self.judgement
        recalled = self.answer.recalled
        if "record" in instance.facts:  # the reply must cite it, so an unanswered trial says nothing of recall
            recalled = recalled and judgement.verdict.cited
        costs = [one.cost for one in self.replies if not one.failed]
        return {
            "item": instance.item,
            "haystack": instance.haystack.id,
            "cluster": instance.cluster,
            "condition": instance.condition,
            "arm": self.arm,
            "repeat": self.repeat,
            "instance": instance.id,
            "prompt_hash": self.requests[0].prompt_hash if self.requests else None,
            "question": instance.question,
            "answers": list(instance.answers),
            "reply": _storable(reply.text),
            "stop": reply.stop,
            "detail": _storable(_cause(reply, judgement)),
            **judged_fields(judgement),
            "recalled": recalled,
            "tokens": sum(request.tokens for request in self.requests if request.purpose == "task"),
            "retries": sum(request.purpose == "retry" for request in self.requests),
            "passages": len(self.requests[0].haystack) if self.requests else 0,
            "calls": len(self.replies),
            "usage": Usage.total(one.usage for one in self.replies)._asdict(),
            "cost": None if None in costs else sum(filter(None, costs)),
            "facts": instance.facts,
            "details": self.answer.details,
        } | self._origin()

    def _origin(self) -> dict[str, Any]:
        """When a served model's first reply came, and from what. Other models' rows are the same in every run."""
        if not (self.served and self.replies):
            return {}
        first = self.replies[0]
        return {"received": first.received, "served_model": first.served_model, "provider": first.provider}


def judged_fields(judgement: Judgement) -> dict[str, Any]:
    """The fields of a trial's row that say how its reply was scored."""
    verdict, follow_up = judgement
    settled_by = "follow-up" if follow_up else "rule"
    return {
        "answer": _storable(verdict.answer[:_ANSWER_CHARACTERS]),
        "follow_up": _storable(follow_up.text) if follow_up else None,
        "judged_by": settled_by if verdict.certainty == "settled" else "guess",
        "outcome": verdict.outcome,
        "correct": verdict.correct,
        "chosen": verdict.chosen,
        "scores": verdict.scores,
    }


def _cause(reply: Reply, judgement: Judgement) -> str:
    if judgement.verdict.outcome == "unsettled" and judgement.follow_up:
        return f"The follow-up did not settle the reply. {judgement.follow_up.detail}".strip()
    return reply.detail


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def new_trial(
    study: Study,
    model: Model,
    name: str,
    arm: Arm,
    instance: Instance,
    repeat: int = 0,
    number: int = 0,
    place: int = 0,
) -> Trial:
    """The trial that puts `instance` to `model` by the arm `name`."""
    dialogue = _ask_and_judge(arm.ask(instance), instance, study.task.tokenizer.count)
    return Trial(number, instance, name, repeat, with_retries(dialogue, model), place, arm.calls, served=model.served)


def new_errand(chore: Chore, model: Model) -> Errand:
    """The errand that puts `chore` to `model`."""
    return Errand(chore._replace(dialogue=with_retries(chore.dialogue, model)))


def _ask_and_judge(asking: Dialogue, instance: Instance, count: Callable[[str], int]) -> Dialogue:
    answer = yield from asking
    judgement = answer.judgement or (yield from judged(answer.reply, instance, count))
    return replace(answer, judgement=judgement)
