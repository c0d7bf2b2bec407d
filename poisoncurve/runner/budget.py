"""Asks before a dear run, and lets a capped one go only as far as whole items fit."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from poisoncurve.adapters import Model
from poisoncurve.adapters.hosted.meter import ASK_ABOVE, ASSUMED, CapReached, Meter
from poisoncurve.errors import InputError
from poisoncurve.runner.plan import Outlook, dollars
from poisoncurve.runner.schedule import Scheduler, replay
from poisoncurve.runner.trial import Trial, later_tokens


def approve(outlook: Outlook, model: Model, meter: Meter) -> None:
    """Returns if a run with no cap may go ahead."""
    calls, batch = outlook.calls(), meter.options.batch
    cost = dollars(calls, meter, batch, "write" if batch else "read")  # a batch may miss the cache
    if meter.price:
        meter.estimate = cost
    if not calls or (meter.price and cost <= ASK_ABOVE):
        return
    size = f"{len(calls):,} calls, {sum(call.tokens for call in calls):,} input tokens"
    if meter.price:
        warning = f"This run will cost about ${cost:,.2f} ({size})."
    else:
        warning = f"No price is known for {model.name} ({size}); -M price=INPUT,OUTPUT states one."
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"{warning} Allow it with --max-cost USD (max_cost= in Python).")
    print(f"{warning} Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was sent.")


def announce(meter: Meter) -> None:
    if not meter.price and meter.cap < math.inf:
        counted = "takes this local server for free" if meter.free else f"counts with {ASSUMED.source}"
        print(f"No price is known, so the cap {counted}. -M price states one.", file=sys.stderr)


def rationed(units: Iterator[list[Trial]], per_block: int, scheduler: Scheduler, meter: Meter) -> Iterator[list[Trial]]:
    """The same trials, an item at a time once money is short: it goes under every condition and arm, or under none.

    The meter keeps the cap by itself. This sees to it that what is bought makes complete pairs.
    """
    promised: dict[Trial, float] = {}
    reserved, stalled = 0.0, False
    while block := list(islice(units, per_block)):
        items: dict[int, list[Trial]] = defaultdict(list)
        for trial in (trial for unit in block for trial in unit):
            items[trial.place].append(trial)
        requests = (replay(trial, scheduler.model, scheduler.store) for unit in block for trial in unit)
        asked = list({scheduler.model.key(request): request for request in requests if request}.values())
        scheduler.model.foresee(asked)
        shared = len({request.prefix_id for request in asked}) < len(asked)
        waiting = list(items.values())[::-1]
        while waiting:
            if len(promised) > 2 * scheduler.open or stalled:  # not every time, as a batch holds very many
                promised = {trial: amount for trial, amount in promised.items() if trial.answer is None}
                reserved = sum(promised.values())
            taken: set[int] = set()
            # Until a reply has shown how the model counts and whether it thinks, one item is all that is risked.
            blind = not (meter.lessons.replies or scheduler.calls)
            while waiting and not (blind and (taken or scheduler.open)):
                bounds = _bounds(waiting[-1], scheduler, meter, shared, meter.ratio if blind else None)
                if (needed := sum(bounds.values())) > max(meter.cap - meter.used - reserved, 0):
                    if not (taken or scheduler.open):
                        raise CapReached(meter.cap, f": one more item could cost ${needed:,.4f}")
                    break
                reserved += needed
                promised.update(bounds)
                taken.add(waiting.pop()[0].place)
            if taken:
                yield from ([trial for trial in unit if trial.place in taken] for unit in block)
            elif stalled:
                scheduler.collect()
            stalled = not taken


def _bounds(
    trials: list[Trial], scheduler: Scheduler, meter: Meter, shared: bool, ratio: float | None
) -> dict[Trial, float]:
    """The most that each unfinished trial can still cost. Identical requests are bought once."""
    bounds, seen, batch = {}, set(), meter.options.batch
    for trial in trials:
        if request := trial.advance():
            key, more = scheduler.model.key(request), trial.calls_to_come
            tokens = request.tokens + len(request.system) // 4
            later = later_tokens(tokens, request.max_tokens, more)
            bounds[trial] = (key not in seen) * meter.worst(tokens, request.max_tokens, shared, batch, ratio)
            bounds[trial] += more and more * meter.worst(later, request.max_tokens, shared, batch, ratio)
            seen.add(key)
    return bounds
