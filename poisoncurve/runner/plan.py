"""What a run would send and cost, found without sending anything."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from math import ceil, sqrt
from pathlib import Path
from typing import Any

from poisoncurve.adapters import Model
from poisoncurve.adapters.hosted.meter import Caching, Meter
from poisoncurve.arms import Arm
from poisoncurve.errors import InputError
from poisoncurve.records import Condition, Usage
from poisoncurve.runner.folder import check_owner
from poisoncurve.runner.learnt_price import prompt_tokens
from poisoncurve.runner.ledger import Ledger
from poisoncurve.runner.outlook import Call, Outlook, look_ahead
from poisoncurve.runner.spot_check import MOST_ROUNDS
from poisoncurve.runner.spot_sample import SpotSample
from poisoncurve.runner.store import Store
from poisoncurve.study import Study

SUGGESTED_SHARE = 20
CORRELATION = 0.03
"""Between two questions on one haystack: the top of what design effects of 0.9 to 1.3, at 12 questions, imply."""


def usages(calls: Iterable[Call], meter: Meter, repeated: Caching = "read") -> Counter[Usage]:
    """What each call is likely to use. `repeated` is what becomes of a prefix that an earlier call has sent."""
    calls = list(calls)
    sizes = Counter(call.prefix for call in calls)
    uses_cache = meter.options.cache and repeated != "none"
    seen: set[Hashable] = set()
    found = Counter[Usage]()
    for call in calls:
        caching: Caching = "none"
        if uses_cache and call.prefix is not None and sizes[call.prefix] > 1:
            caching = repeated if call.prefix in seen else "write"
        seen.add(call.prefix)
        found[meter.expected(call.tokens, call.max_tokens, caching, call.question)] += 1
    return found


def dollars(calls: Iterable[Call], meter: Meter, batch: bool, repeated: Caching = "read") -> float:
    return sum(meter.cost(usage, batch) * n for usage, n in usages(calls, meter, repeated).items())


def plan(study: Study, model: Model, folder: Path) -> dict[str, Any]:
    """`calls`, `input_tokens` and `cost` are for what the folder lacks. docs/cost.md lists the other keys."""
    design = study.design
    arms = study.build_arms(model)
    ledger = Ledger(model)
    with Store(folder, write=False) as store:
        check_owner(folder, store, model)
        model.attach(store, study.task.tokenizer.count)
        sample = SpotSample(ledger, store, design.repeats)
        outlook = look_ahead(study, arms, ledger, store, sample)
    calls = outlook.calls()
    conditions = outlook.survey.conditions
    found = {
        "study": design.name,
        "model": model.name,
        "trials": design.items * design.repeats * len(arms) * len(conditions),
        "calls": len(calls),
        "calls_are_upper_bound": any(call.more for group in outlook.groups for call in group),
        "retries_at_most": len(outlook.retries()),
        "follow_ups_at_most": len(outlook.follow_ups()),
        "spot_check_calls": len(sample.first_round()),
        "stored": outlook.stored,
        "input_tokens": sum(call.tokens for call in calls),
        "questions_per_haystack": design.items * len(conditions) / outlook.haystacks,
        "window": model.window,
        "skipped": outlook.survey.skipped,
        "interval_width": interval_width(design.items, design.share),
        "cost": 0.0 if ledger.free and not model.meter else None,
    }
    meter = model.meter
    if meter:
        found |= _as_the_model_counts(calls, meter)
    if meter and meter.price:
        found["price"] = meter.price.source
        found |= _hosted_costs(study, arms, meter, outlook, sample.expected_cost())
    elif ledger.priced and not ledger.free:
        found["price"] = "the costs of the stored replies" if ledger.learnt.known else "the model's stated price"
        found["cost"] = sum(ledger.expected(call.tokens, call.max_tokens) for call in calls) + sample.expected_cost()
    if "price" in found:
        found["cost_at_most"] = _cost_at_most(outlook, sample, ledger)
    return found


def _as_the_model_counts(calls: list[Call], meter: Meter) -> dict[str, Any]:
    expected = usages(calls, meter).items()
    return {
        "input_tokens": sum(usage.prompt * n for usage, n in expected),
        "token_ratio": meter.ratio,
        "token_ratio_measured": bool(meter.lessons.our_tokens),
        "thinking_tokens": meter.room,
    }


def _hosted_costs(
    study: Study, arms: Mapping[str, Arm], meter: Meter, outlook: Outlook, spot_check_cost: float
) -> dict[str, float | None]:
    """The expected dollars: as the run is set up, and with or without batches and shared haystacks."""
    calls = outlook.calls()
    batch = meter.options.batch
    costs = {
        "cost": dollars(calls, meter, batch),
        "cost_live": dollars(calls, meter, False),
        "cost_batch": dollars(calls, meter, True),
        "cost_batch_uncached": dollars(calls, meter, True, "write"),
        "cost_unshared": dollars(calls, meter, batch, "none"),
        "cost_shared": _if_shared(study, arms, meter, outlook) if study.design.share == 1 else None,
    }
    return {key: None if cost is None else cost + spot_check_cost for key, cost in costs.items()}


def _cost_at_most(outlook: Outlook, sample: SpotSample, ledger: Ledger) -> float:
    """If no cache hits, every reply takes all its room and is retried and followed up, and the spot check is long."""
    meter = ledger.model.meter
    ratio = meter.ratio if meter else None
    calls = outlook.calls()
    sizes = Counter(call.prefix for call in calls)
    total = 0.0
    for call in (*calls, *outlook.retries(), *outlook.follow_ups()):
        total += ledger.worst(call.tokens, call.max_tokens, sizes[call.prefix] > 1, ratio)
    for request, _ in sample.prompts():
        size = prompt_tokens(request), request.max_tokens
        live = meter.worst(*size, True, False, ratio) if meter else ledger.worst(*size)
        total += MOST_ROUNDS * live
    return total


def interval_width(items: int, share: int, correlation: float = CORRELATION) -> float:
    """Of the 95% interval on one cell's accuracy where it is widest, at 0.5."""
    from scipy import special

    blocks = ceil(items / share)
    effect = 1 + (min(share, items) - 1) * correlation
    if blocks < 2:
        return 1.0
    quantile = float(special.ndtri(0.975) if share == 1 else special.stdtrit(blocks - 1, 0.975))
    return quantile / sqrt(items / effect + quantile**2)


def _if_shared(study: Study, arms: Mapping[str, Arm], meter: Meter, outlook: Outlook) -> float | None:
    """The cost at the suggested share, from how far the generator really shares the first block of each condition."""
    batch = meter.options.batch
    task = copy.copy(study.task)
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
