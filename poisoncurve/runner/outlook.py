"""The calls that a folder lacks, found by taking each trial as far as the stored replies go."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from poisoncurve.adapters import Model
from poisoncurve.arms import Arm
from poisoncurve.records import Instance, Purpose, Request
from poisoncurve.runner.ledger import Ledger
from poisoncurve.runner.schedule import replay
from poisoncurve.runner.spot_sample import SpotSample
from poisoncurve.runner.store import Store
from poisoncurve.runner.survey import Survey, survey
from poisoncurve.runner.trial import Errand, Trial, follow_up_size, later_tokens, new_errand, new_trial
from poisoncurve.study import Study

_CHORES = -1
"""Their group. A condition's group is its place in the sweep."""


class Call(NamedTuple):
    """A request that is not stored, and how many `more` its arm may make. `question` is the tokens after the haystack.

    `judged` has the tokens of the trial's own question, and is None for a chore, which gets no follow-up.
    """

    name: Hashable
    prefix: Hashable
    tokens: int
    question: int
    max_tokens: int
    more: int
    purpose: Purpose = "task"
    judged: int | None = None


@dataclass
class Outlook:
    """The open call of each unfinished trial, under each condition that fits. The chores' come last."""

    survey: Survey
    groups: list[list[Call]]
    stored: int = 0
    haystacks: int = 0
    retry_room: Callable[[int], int] = lambda max_tokens: 0
    """The most `max_tokens` that a call's retry can have."""

    def calls(self) -> list[Call]:
        """The calls to expect. Identical requests are bought once, though what follows from them may differ."""
        seen: set[Hashable] = set()
        found = []
        for call in self._open():
            if call.name not in seen:
                seen.add(call.name)
                found.append(call._replace(more=0))
            if call.more:
                tokens = later_tokens(call.tokens, call.max_tokens, call.more)
                found += [Call(None, None, tokens, 0, call.max_tokens, 0)] * call.more
        return found

    def retries(self) -> list[Call]:
        """The further calls if every reply to come is cut off, those to follow-ups included."""
        return [
            call._replace(max_tokens=self.retry_room(call.max_tokens), purpose="retry")
            for call in (*self.calls(), *self.follow_ups())
            if call.purpose != "retry" and self.retry_room(call.max_tokens) > call.max_tokens
        ]

    def follow_ups(self) -> list[Call]:
        """The further calls if no reply to come can be settled by rule."""
        found = []
        for call in self._open():
            if call.judged is not None and call.purpose != "follow-up":
                longest_reply = max(call.max_tokens, self.retry_room(call.max_tokens))
                tokens, max_tokens = follow_up_size(call.judged, longest_reply)
                found.append(Call(None, None, tokens, 0, max_tokens, 0, "follow-up"))
        return found

    def _open(self) -> list[Call]:
        return [call for group in self.groups for call in group]


def look_ahead(study: Study, arms: Mapping[str, Arm], ledger: Ledger, store: Store, sample: SpotSample) -> Outlook:
    """Surveys the study. On the way, `ledger` learns the stored prices, and `sample` is offered the prompts."""
    model = ledger.model
    count = lru_cache(maxsize=4096)(study.task.tokenizer.count)
    lacking: dict[int, list[Call]] = defaultdict(list)
    stored: dict[int, set[Hashable]] = defaultdict(set)
    haystacks: dict[int, set[str]] = defaultdict(set)
    nothing_stored = len(store) == 0
    place = study.task.conditions.index

    def note(group: int, work: Trial | Errand) -> Request | None:
        """Gives the work's first request."""
        request = work.advance() if nothing_stored else replay(work, model, store)
        for answered, reply in zip(work.requests, work.replies, strict=False):
            stored[group].add(_name(answered))
            ledger.learn(answered, reply)
        if request:
            call = Call(
                name=_name(request),
                prefix=hash(request.prefix_id),
                tokens=request.tokens + count(request.system),
                question=count(request.tail),
                max_tokens=request.max_tokens,
                more=0 if request.purpose == "follow-up" else work.calls_to_come,
                purpose=request.purpose,
                judged=count(work.instance.question) if isinstance(work, Trial) else None,
            )
            lacking[group].append(call)
        first = work.requests[0] if work.requests else None
        sample.offer(first)
        return first

    def first_request(instance: Instance, name: str) -> Request | None:
        group = place(instance.condition)
        haystacks[group].add(instance.haystack.id)
        repeats = range(study.design.repeats)
        requests = [note(group, new_trial(study, model, name, arms[name], instance, repeat)) for repeat in repeats]
        return requests[0]

    for chore in study.task.chores(study.design.max_output_tokens):
        note(_CHORES, new_errand(chore, model))
    found = survey(study, arms, model, first_request)
    for arm in arms.values():
        for chore in arm.chores(found.conditions):
            note(_CHORES, new_errand(chore, model))
    groups = [*map(place, found.conditions), _CHORES]
    return Outlook(
        found,
        [lacking[group] for group in groups],
        stored=len(set().union(*(stored[group] for group in groups))),
        haystacks=sum(len(haystacks[group]) for group in groups),
        retry_room=partial(_retry_room, model),
    )


def survey_and_sample(study: Study, arms: Mapping[str, Arm], ledger: Ledger, sample: SpotSample) -> Survey:
    """The survey alone, which renders no prompt but those that `sample` looks up."""
    model = ledger.model
    if not sample.wanted:
        return survey(study, arms, model)

    def first_request(instance: Instance, name: str) -> Request | None:
        request = new_trial(study, model, name, arms[name], instance).advance()
        sample.offer(request)
        return request

    for chore in study.task.chores(study.design.max_output_tokens):
        sample.offer(new_errand(chore, model).advance())
    found = survey(study, arms, model, first_request)
    if not sample.prompts():  # the folder may hold only an arm's preparations
        for arm in arms.values():
            for chore in arm.chores(found.conditions):
                sample.offer(new_errand(chore, model).advance())
    return found


def _retry_room(model: Model, max_tokens: int) -> int:
    if model.retry_tokens is not None:
        return model.retry_tokens
    first_room = max_tokens + (model.meter.room if model.meter else 0)
    return max(model.usual_retry_tokens, 2 * first_room)


def _name(request: Request) -> Hashable:
    """Equal for identical requests, and found without rendering them."""
    return hash((request.prefix_id, request.tail, request.max_tokens, request.repeat))
