"""Asks before a dear run, and lets a capped one go only as far as whole items fit."""

import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from poisoncurve.adapters import Model
from poisoncurve.adapters.hosted.meter import ASK_ABOVE, Caching, CapReached, Meter
from poisoncurve.errors import InputError
from poisoncurve.records import Request
from poisoncurve.runner.learnt_price import prompt_tokens
from poisoncurve.runner.outlook import Outlook
from poisoncurve.runner.plan import dollars
from poisoncurve.runner.schedule import Scheduler, replay
from poisoncurve.runner.trial import Trial, follow_up_size, later_tokens


def approve(outlook: Outlook, spot_check_cost: float, model: Model, meter: Meter) -> None:
    """Returns if a run with no cap may go ahead, and raises InputError if not."""
    calls = outlook.calls()
    size = f"{len(calls):,} calls, {sum(call.tokens for call in calls):,} input tokens"
    if not meter.price:
        if calls:
            _confirm(
                f"No price is known for {model.name} ({size}).",
                "State it with -M price=INPUT,OUTPUT in dollars per million tokens, or -M price=0 if it is free.",
            )
        return
    batch = meter.options.batch
    repeated_prefix: Caching = "write" if batch else "read"  # a batch may miss the cache
    meter.estimate = dollars(calls, meter, batch, repeated_prefix) + spot_check_cost
    if meter.estimate > ASK_ABOVE:
        _confirm(
            f"This run will cost about ${meter.estimate:,.2f} ({size if calls else 'the spot check alone'}).",
            "Allow it with --max-cost USD (max_cost= in Python).",
        )


def _confirm(warning: str, way_without_a_terminal: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"{warning} {way_without_a_terminal}")
    print(f"{warning} Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was sent.")


class _Needs(NamedTuple):
    """What it takes to begin an item."""

    by_trial: dict[Trial, float]
    """What each unfinished trial will cost if its replies are like those so far."""
    headroom: float
    """What one call sets aside beyond that. With it the calls fit under the cap, if need be one after another."""

    @property
    def total(self) -> float:
        return sum(self.by_trial.values()) + self.headroom


class Ration:
    """Gives out trials an item at a time once money is short: it goes under every condition and arm, or under none.

    The ledger or the meter keeps the cap on each call. This sees to it that what is bought makes complete pairs.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._ledger = scheduler.ledger
        self._model = scheduler.model
        self._promised: dict[Trial, float] = {}
        """What each trial that was given out is taken to cost."""
        self._reserved = 0.0
        self._shared = False
        """Whether some haystack of the present block is asked about more than once."""

    def units(self, units: Iterator[list[Trial]], per_block: int) -> Iterator[list[Trial]]:
        """The same trials, for `Scheduler.run`. Raises CapReached at the first item that cannot fit."""
        for block in iter(lambda: list(islice(units, per_block)), []):
            self._look_over(block)
            items = _by_item(block)
            while items:
                if self._price_is_unseen(items[0]):
                    yield from self._learn_from(items.popleft())
                    continue
                places = self._admit(items)
                for unit in block:
                    yield [trial for trial in unit if trial.place in places]

    def _look_over(self, block: list[list[Trial]]) -> None:
        """Takes the block's trials as far as the stored replies go, and tells the model what is to come."""
        asked: dict[str, Request] = {}
        for unit in block:
            for trial in unit:
                request = replay(trial, self._model, self._scheduler.store)
                if request:
                    asked[self._model.key(request)] = request
                for earlier, reply in zip(trial.requests, trial.replies, strict=False):
                    self._ledger.learn(earlier, reply)
        self._model.foresee(list(asked.values()))
        self._shared = len({request.prefix_id for request in asked.values()}) < len(asked)

    def _price_is_unseen(self, item: list[Trial]) -> bool:
        """Whether the price is learnt from replies, and the item has a longer prompt than any of them had."""
        if self._model.meter or self._model.price:
            return False
        requests = filter(None, (trial.advance() for trial in item))
        return not all(self._ledger.learnt.covers(prompt_tokens(request)) for request in requests)

    def _learn_from(self, item: list[Trial]) -> Iterator[list[Trial]]:
        """Sends an item's trials one by one, cheapest first, so that each cost bounds the next."""
        self._finish_open_calls()
        for trial in sorted(item, key=_next_prompt_tokens):
            yield [trial]
            self._finish_open_calls()

    def _finish_open_calls(self) -> None:
        while self._scheduler.open:
            self._scheduler.collect()

    def _admit(self, items: deque[list[Trial]]) -> set[int]:
        """Takes the items that fit from the front of `items`, and gives their places. It waits until one does."""
        if len(self._promised) > 2 * self._scheduler.open:  # not every time, as a batch holds very many
            self._release_finished()
        while True:
            places = self._take_fitting(items)
            if places:
                return places
            if self._release_finished():
                continue
            if not self._scheduler.open:
                needed = self._needs(items[0]).total
                raise CapReached(self._ledger.cap, f": one more item could cost ${needed:,.4f}")
            self._scheduler.collect()

    def _take_fitting(self, items: deque[list[Trial]]) -> set[int]:
        places: set[int] = set()
        while items and not self._price_is_unseen(items[0]):
            if self._unmeasured and (places or self._scheduler.open):
                break
            needs = self._needs(items[0])
            if needs.total and self._reserved + needs.total > self._ledger.left:
                break
            self._reserved += sum(needs.by_trial.values())
            self._promised.update(needs.by_trial)
            places.add(items.popleft()[0].place)
        return places

    @property
    def _unmeasured(self) -> bool:
        """Until a reply has shown how the model counts and whether it thinks, one item is all that is risked."""
        meter = self._model.meter
        return not self._ledger.calls and not (meter and meter.lessons.replies)

    def _release_finished(self) -> bool:
        """Frees what was promised to trials that are over, and says whether there were any."""
        before = len(self._promised)
        self._promised = {trial: amount for trial, amount in self._promised.items() if trial.advance()}
        self._reserved = sum(self._promised.values())
        return len(self._promised) < before

    def _needs(self, item: list[Trial]) -> _Needs:
        """Retries are left out, and identical requests are bought once."""
        meter = self._model.meter
        # The meter's own bound before the first reply is so high that it would refuse items that fit.
        ratio = meter.ratio if meter and self._unmeasured else None
        by_trial = {}
        headroom = 0.0
        counted: set[str] = set()
        for trial in item:
            request = trial.advance()
            if request is None:
                continue
            calls = self._calls_after(trial, request)
            key = self._model.key(request)
            if key not in counted:
                counted.add(key)
                calls.append((prompt_tokens(request), request.max_tokens))
            by_trial[trial] = 0.0
            for tokens, max_tokens in calls:
                ample = self._ledger.ample(tokens, max_tokens, self._shared, ratio)
                worst = self._ledger.worst(tokens, max_tokens, self._shared, ratio)
                by_trial[trial] += ample
                headroom = max(headroom, worst - ample)
        return _Needs(by_trial, headroom)

    def _calls_after(self, trial: Trial, request: Request) -> list[tuple[int, int]]:
        """The prompt's tokens and the `max_tokens` of each call that may follow the open `request`."""
        if request.purpose == "follow-up":
            return []
        tokens = later_tokens(prompt_tokens(request), request.max_tokens, trial.calls_to_come)
        calls = [(tokens, trial.requests[0].max_tokens)] * trial.calls_to_come
        if self._scheduler.has_followed_up:  # most models never need one
            calls.append(follow_up_size(len(trial.instance.question) // 4, request.max_tokens))
        return calls


def _by_item(block: list[list[Trial]]) -> deque[list[Trial]]:
    items: dict[int, list[Trial]] = defaultdict(list)
    for unit in block:
        for trial in unit:
            items[trial.place].append(trial)
    return deque(items.values())


def _next_prompt_tokens(trial: Trial) -> int:
    request = trial.advance()
    return prompt_tokens(request) if request else 0
