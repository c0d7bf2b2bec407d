"""Carries trials through a model: stored replies first, and only the rest is sent."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from poisoncurve.adapters import Model
from poisoncurve.arms import Arm
from poisoncurve.errors import InputError, RunError
from poisoncurve.records import Reply, Request
from poisoncurve.runner.ledger import Ledger
from poisoncurve.runner.origins import ServedName
from poisoncurve.runner.store import Store
from poisoncurve.runner.survey import Survey
from poisoncurve.runner.trial import Errand, Trial, new_trial
from poisoncurve.study import Study
from poisoncurve.thinking import is_blank, visible

_EARLY_TRIALS = 20


def units(study: Study, arms: Mapping[str, Arm], model: Model, found: Survey) -> Iterator[list[Trial]]:
    """The trials of one block under one condition at a time.

    Blocks are the outer loop, so a run that stops early has pairs under every condition.
    """
    design = study.design
    number = 0
    for block, condition in product(range(study.task.blocks), found.conditions):
        cases = list(product(arms.items(), enumerate(found.blocks.take(block, condition)), range(design.repeats)))
        yield [
            new_trial(study, model, name, arm, instance, repeat, number + n, block * design.share + rank)
            for n, ((name, arm), (rank, instance), repeat) in enumerate(cases)
        ]
        number += len(cases)


def replay(work: Trial | Errand, model: Model, store: Store, reply: Reply | None = None) -> Request | None:
    """Takes a trial as far as the stored replies go, and gives the request that it then waits on."""
    request = work.advance(reply)
    while request:
        cut = model.cut
        stored = cut.failure if cut and request.tokens >= cut.tokens else store.get(model.key(request))
        if stored is None:
            break
        request = work.advance(_unless_blank(stored, model))
    return request


def _unless_blank(reply: Reply, model: Model) -> Reply:
    """A blank reply as a failed call. It may be a stored one, since version 0.1 kept them."""
    if reply.stop != "stop" or model.may_say_nothing or not is_blank(reply.text):
        return reply
    return replace(reply, text="", stop="error", detail="Empty: the reply has no text, or has only thinking.")


class Scheduler:
    """`finished` is called with each trial and errand as it ends. Those that make one request wait for one call."""

    def __init__(
        self, model: Model, store: Store, finished: Callable[[Trial | Errand], None], ledger: Ledger | None = None
    ) -> None:
        self.model = model
        self.store = store
        self.finished = finished
        self.ledger = ledger or Ledger(model)
        self.before_first_call: Callable[[], None] = lambda: None
        """Called if some reply is not stored. It may raise, and then nothing is sent."""
        self.checkpoint: Callable[[], None] = lambda: None
        """Called wherever the run can stop without losing a reply. It may raise."""
        self.calls = 0
        """The replies that trials and errands were given by the model, failed ones included."""
        self.bought: dict[str, int] = {}
        """The key of each reply that was stored, and the tokens of its prompt."""
        self.has_followed_up = False
        self.furthest = -1
        """The place of the last item that was begun."""
        self._waiting: dict[str, list[Trial | Errand]] = {}
        self._unsent: deque[Request] = deque()
        self._served_name = ServedName(model, store)
        self._early: set[Trial] = set()
        self._silent = 0

    @property
    def open(self) -> int:
        """The requests that wait for a reply, or for their turn under the cap."""
        return len(self._waiting)

    def has_sent(self) -> Callable[[], bool]:
        """Tells, when asked, whether anything has gone to the model since now."""
        before = self.calls
        return lambda: self.calls + self.open > before

    def run(self, work: Iterable[Sequence[Trial | Errand]]) -> None:
        for unit in work:
            self.checkpoint()
            self.furthest = max([self.furthest, *(trial.place for trial in unit if isinstance(trial, Trial))])
            self._advance(unit)
            self._send()
            while self.open >= self.model.appetite:
                self.collect()
        while self.open:
            self.collect()

    def collect(self) -> None:
        """Waits for at least one reply. Each is stored, and then sent into the trials that wait for it."""
        self._send()
        for request, reply in self._received(self.model.collect()):
            trials = self._waiting.pop(self.model.key(request))
            self._watch(trials, reply)
            self._advance(trials, reply)
            self.ledger.require_costs(reply)
            self.checkpoint()
            self._send()

    def ask_now(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        """Fresh replies, which count as spent and are not stored. No other request may be open."""
        unsent = deque(requests)
        while unsent:
            for request, reply in self.model.ask_now(self.ledger.admit(unsent)):
                reply = self.ledger.settle(request, reply)
                self._served_name.check(reply)
                self.ledger.require_costs(reply)
                self.checkpoint()
                yield request, reply

    def close(self) -> None:
        """Stores the replies that were on their way, however the run ends. Drops those to prompts that proved cut."""
        try:
            self._keep_all(self.model.close(), wanted_only=True)
        finally:
            cut = self.model.cut
            if cut:
                self.store.remove(key for key, tokens in self.bought.items() if tokens >= cut.tokens)

    def _advance(self, trials: Iterable[Trial | Errand], reply: Reply | None = None) -> None:
        """Takes each trial as far as the stored replies go, and queues the requests that remain."""
        for trial in trials:
            request = replay(trial, self.model, self.store, reply)
            if request is None:
                self.finished(trial)
                self._stop_if_silent(trial)
                continue
            key = self.model.key(request)
            if key not in self._waiting:
                if not (self.calls or self._waiting):
                    self.before_first_call()
                self._unsent.append(request)
                self.has_followed_up |= request.purpose == "follow-up"
            self._waiting.setdefault(key, []).append(trial)

    def _send(self) -> None:
        if self._unsent:
            admitted = self.ledger.admit(self._unsent)
            if admitted:
                self.model.submit(admitted)

    def _received(self, answers: Iterable[tuple[Request, Reply]]) -> Iterable[tuple[Request, Reply]]:
        """The answers, each stored before it is given."""
        if isinstance(answers, Iterator):  # asking it for the next one may make a call
            return ((request, self._keep(request, reply)) for request, reply in answers)
        return self._keep_all(answers)

    def _keep_all(
        self, answers: Iterable[tuple[Request, Reply]], wanted_only: bool = False
    ) -> list[tuple[Request, Reply]]:
        """Stores answers that are all paid for, so the first failure is raised only after the last answer."""
        kept = []
        failures: list[Exception] = []
        for request, reply in answers:
            if wanted_only and self.model.key(request) not in self._waiting:  # an answer to `ask_now`
                self.ledger.settle(request, reply)
                continue
            try:
                kept.append((request, self._keep(request, reply)))
            except (InputError, RunError) as failure:
                failures.append(failure)
        if failures:
            raise failures[0]
        return kept

    def _keep(self, request: Request, reply: Reply) -> Reply:
        """Counts a reply, and stores it unless it failed. Gives it back with its cost and its date."""
        reply = replace(self.ledger.settle(request, reply), received=time.time())
        reply = _unless_blank(reply, self.model)
        self.calls += 1
        if not reply.failed:
            self._served_name.check(reply)
            self._served_name.remember(reply)
            key = self.model.key(request)
            self.store.put(key, reply)
            self.bought[key] = request.tokens
        return reply

    def _watch(self, trials: Iterable[Trial | Errand], reply: Reply) -> None:
        """Picks the trials that are first to get a reply. Those that are first to end would lack the retried ones."""
        for trial in trials:
            if len(self._early) < _EARLY_TRIALS and isinstance(trial, Trial) and not reply.failed:
                self._early.add(trial)

    def _stop_if_silent(self, ended: Trial | Errand) -> None:
        """Stops a run in which most trials get no answer even from their retry."""
        if not isinstance(ended, Trial) or ended not in self._early:
            return
        if ended.judgement.verdict.outcome != "out_of_tokens":
            return
        if self.model.free and visible(ended.replies[-1].text):  # it rambles, which is a finding and costs nothing
            return
        self._silent += 1
        if self._silent > _EARLY_TRIALS // 2:
            room = max(request.max_tokens for request in ended.requests)
            thinks = self.model.meter and self.model.meter.thinking_room
            setting = "-M thinking_tokens=N" if thinks else "--set max_output_tokens=N"
            raise RunError(
                f"{self._silent} of the first {len(self._early)} trials ran out of tokens before an answer, at a limit "
                f"of {room:,}. Give them more with -M retry_tokens=N, which keeps the stored replies. "
                f"{setting} gives the first try more, and asks every prompt again."
            )
