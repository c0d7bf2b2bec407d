"""What a run would send and cost, found without sending anything."""

import copy
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import sqrt
from pathlib import Path
from typing import Any, NamedTuple

from poisoncurve.adapters import Model
from poisoncurve.adapters.hosted.meter import Caching, Meter
from poisoncurve.arms import Arm
from poisoncurve.errors import InputError
from poisoncurve.records import Condition, Instance, Request, Usage
from poisoncurve.runner.folder import check_owner
from poisoncurve.runner.schedule import replay
from poisoncurve.runner.store import Store
from poisoncurve.runner.survey import Survey, survey
from poisoncurve.runner.trial import Errand, Trial, later_tokens, new_errand, new_trial
from poisoncurve.study import Study

SUGGESTED_SHARE = 20
CORRELATION = 0.03
"""Between two questions on one haystack: the top of what design effects of 0.9 to 1.3, at 12 questions, imply."""


class Call(NamedTuple):
    """A request that is not stored, and how many more may follow from its reply."""

    name: Hashable
    prefix: Hashable
    tokens: int
    question: int
    max_tokens: int
    more: int


@dataclass
class Outlook:
    """The calls that a run lacks, under each condition that fits. The chores' come last."""

    survey: Survey
    groups: list[list[Call]]
    stored: int = 0
    haystacks: int = 0

    def calls(self) -> list[Call]:
        """Identical requests are bought once, though what follows from them may differ."""
        seen: set[Hashable] = set()
        found = []
        for call in (call for group in self.groups for call in group):
            if call.name not in seen:
                seen.add(call.name)
                found.append(call._replace(more=0))
            later = Call(None, None, later_tokens(call.tokens, call.max_tokens, call.more), 0, call.max_tokens, 0)
            found += [later] * call.more
        return found


def look_ahead(study: Study, arms: Mapping[str, Arm], model: Model, store: Store) -> Outlook:
    """Surveys the study, and takes each trial as far as the stored replies go."""
    count = lru_cache(maxsize=4096)(study.task.tokenizer.count)
    lacking: dict[int, list[Call]] = defaultdict(list)
    stored: dict[int, set[Hashable]] = defaultdict(set)
    haystacks: dict[int, set[str]] = defaultdict(set)
    empty, place = not len(store), study.task.conditions.index

    def note(group: int, work: Trial | Errand) -> Request | None:
        request = work.advance() if empty else replay(work, model, store)
        stored[group].update(map(_name, work.requests[: len(work.replies)]))
        if request:
            more, tokens = work.calls_to_come, request.tokens + count(request.system)
            call = Call(_name(request), hash(request.prefix_id), tokens, count(request.tail), request.max_tokens, more)
            lacking[group].append(call)
        return work.requests[0] if work.requests else None

    def first(instance: Instance, name: str) -> Request | None:
        haystacks[place(instance.condition)].add(instance.haystack.id)
        trials = (new_trial(study, model, name, arms[name], instance, repeat) for repeat in range(study.design.repeats))
        return [note(place(instance.condition), trial) for trial in trials][0]  # noqa: RUF015

    for chore in study.task.chores(study.design.max_output_tokens):
        note(-1, new_errand(chore, model))
    found = survey(study, arms, model, first)
    for chore in (chore for arm in arms.values() for chore in arm.chores(found.conditions)):
        note(-1, new_errand(chore, model))
    groups = [*map(place, found.conditions), -1]
    replies = set().union(*(stored[n] for n in groups))
    return Outlook(found, [lacking[n] for n in groups], len(replies), sum(len(haystacks[n]) for n in groups))


def _name(request: Request) -> Hashable:
    """Equal for identical requests, and found without rendering them."""
    return hash((request.prefix_id, request.tail, request.max_tokens, request.repeat))


def usages(calls: Iterable[Call], meter: Meter, repeated: Caching = "read") -> Counter[Usage]:
    """What each call is likely to use. `repeated` is what becomes of a prefix that an earlier call has sent."""
    calls = list(calls)
    sizes, seen, found = Counter(call.prefix for call in calls), set(), Counter[Usage]()
    for call in calls:
        shared = call.prefix is not None and sizes[call.prefix] > 1 and meter.options.cache and repeated != "none"
        caching: Caching = "none" if not shared else repeated if call.prefix in seen else "write"
        seen.add(call.prefix)
        found[meter.expected(call.tokens, call.max_tokens, caching, call.question)] += 1
    return found


def dollars(calls: Iterable[Call], meter: Meter, batch: bool, repeated: Caching = "read") -> float:
    return sum(meter.cost(usage, batch) * n for usage, n in usages(calls, meter, repeated).items())


def plan(study: Study, model: Model, folder: Path) -> dict[str, Any]:
    """`calls`, `input_tokens` and `cost` are for what the folder lacks. docs/hosted.md lists the other keys."""
    design, arms, meter = study.design, study.build_arms(model), model.meter
    with Store(folder, write=False) as store:
        check_owner(folder, store, model)
        model.attach(store, study.task.tokenizer.count)
        outlook = look_ahead(study, arms, model, store)
    calls, conditions = outlook.calls(), outlook.survey.conditions
    found = {
        "study": design.name,
        "model": model.name,
        "trials": design.items * design.repeats * len(arms) * len(conditions),
        "calls": len(calls),
        "calls_are_upper_bound": any(call.more for group in outlook.groups for call in group),
        "stored": outlook.stored,
        "input_tokens": sum(call.tokens for call in calls),
        "questions_per_haystack": design.items * len(conditions) / outlook.haystacks,
        "window": model.window,
        "skipped": outlook.survey.skipped,
        "interval_width": interval_width(design.items, design.share),
        "cost": None if meter else 0.0,
    }
    if meter:
        found["input_tokens"] = sum((sum(usage[:3]) * n for usage, n in usages(calls, meter).items()))
        found |= {"token_ratio": meter.ratio, "token_ratio_measured": bool(meter.lessons.our_tokens)}
        found["thinking_tokens"] = meter.room
    if meter and meter.price:
        batch, shared = meter.options.batch, Counter(call.prefix for call in calls)
        found |= {
            "price": meter.price.source,
            "cost": dollars(calls, meter, batch),
            "cost_at_most": sum(
                meter.worst(call.tokens, call.max_tokens, shared[call.prefix] > 1, batch, meter.ratio) for call in calls
            ),
            "cost_live": dollars(calls, meter, False),
            "cost_batch": dollars(calls, meter, True),
            "cost_batch_uncached": dollars(calls, meter, True, "write"),
            "cost_unshared": dollars(calls, meter, batch, "none"),
            "cost_shared": _if_shared(study, arms, meter, outlook) if design.share == 1 else None,
        }
    return found


def interval_width(items: int, share: int, correlation: float = CORRELATION) -> float:
    """Of the 95% interval on one cell's accuracy where it is widest, at 0.5."""
    from scipy import special

    blocks, effect = -(-items // share), 1 + (min(share, items) - 1) * correlation
    if blocks < 2:
        return 1.0
    quantile = float(special.ndtri(0.975) if share == 1 else special.stdtrit(blocks - 1, 0.975))
    return quantile / sqrt(items / effect + quantile**2)


def _if_shared(study: Study, arms: Mapping[str, Arm], meter: Meter, outlook: Outlook) -> float | None:
    """The cost at the suggested share, from how far the generator really shares the first block of each condition."""
    task, batch = copy.copy(study.task), meter.options.batch
    task.share = min(SUGGESTED_SHARE, task.items)

    def fraction(condition: Condition) -> float:
        requests = [next(arm.ask(one), None) for one in task.block(0, condition) for arm in arms.values()]
        calls = [
            Call(None, one.prefix_id, one.tokens, task.tokenizer.count(one.tail), one.max_tokens, 0)
            for one in filter(None, requests)
        ] * study.design.repeats
        alone = dollars(calls, meter, batch, "none")
        return dollars(calls, meter, batch) / alone if alone else 1.0

    try:
        fractions = [*map(fraction, outlook.survey.conditions), 1.0]
    except InputError:  # the data cannot fill such a block
        return None
    parts = [dollars(Outlook(outlook.survey, [group]).calls(), meter, batch, "none") for group in outlook.groups]
    whole = dollars(outlook.calls(), meter, batch, "none")
    return whole * sum(part * share for part, share in zip(parts, fractions, strict=True)) / (sum(parts) or 1)
