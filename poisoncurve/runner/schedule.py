"""Carries trials through a model: stored replies first, and only the rest is sent."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from poisoncurve.adapters import Model
from poisoncurve.arms import Arm
from poisoncurve.errors import RunError
from poisoncurve.records import Reply, Request
from poisoncurve.runner.store import Store
from poisoncurve.runner.survey import Survey
from poisoncurve.runner.trial import Errand, Trial, new_trial
from poisoncurve.study import Study
from poisoncurve.thinking import visible

_EARLY_REPLIES = 20


def units(study: Study, arms: Mapping[str, Arm], model: Model, found: Survey) -> Iterator[list[Trial]]:
    """The trials of one block under one condition at a time.

    Blocks are the outer loop, so a run that stops early has pairs under every condition.
    """
    design, number = study.design, 0
    for block, condition in product(range(study.task.blocks), found.conditions):
        cases = list(product(arms.items(), enumerate(found.blocks.take(block, condition)), range(design.repeats)))
        yield [
            new_trial(study, model, name, arm, instance, repeat, number + n, block * design.share + rank)
            for n, ((name, arm), (rank, instance), repeat) in enumerate(cases)
        ]
        number += len(cases)


def replay(work: Trial | Errand, model: Model, store: Store, reply: Reply | None = None) -> Request | None:
    """Takes a trial as far as the stored replies go, and gives the request that it then waits on."""
    while request := work.advance(reply):
        if (reply := store.get(model.key(request))) is None:
            break
    return request


class Scheduler:
    """`finished` is called with each trial and errand as it ends. Those that make one request wait for one call."""

    def __init__(self, model: Model, store: Store, finished: Callable[[Trial | Errand], None]) -> None:
        self.model, self.store, self.finished = model, store, finished
        self.calls = 0
        self.spent = 0.0
        self.furthest = -1
        """The place of the last item that was begun."""
        self._waiting: dict[str, list[Trial | Errand]] = {}
        self._early: Counter[bool] = Counter()

    @property
    def open(self) -> int:
        return len(self._waiting)

    def has_sent(self) -> Callable[[], bool]:
        """Tells, when asked, whether anything has gone to the model since now."""
        before = self.calls
        return lambda: self.calls + self.open > before

    def run(self, work: Iterable[Sequence[Trial | Errand]]) -> None:
        for unit in work:
            self.furthest = max([self.furthest, *(trial.place for trial in unit if isinstance(trial, Trial))])
            self._advance([(trial, None) for trial in unit])
            while self.open >= self.model.appetite:
                self.collect()
        while self.open:
            self.collect()

    def close(self) -> None:
        """Stores the replies that were on their way, however the run ends."""
        for request, reply in self.model.close():
            self._keep(request, replace(reply, received=time.time()))

    def _advance(self, moves: Iterable[tuple[Trial | Errand, Reply | None]]) -> None:
        """Takes each trial as far as the stored replies go, and submits the requests that remain."""
        fresh = []
        for trial, reply in moves:
            if request := replay(trial, self.model, self.store, reply):
                if (key := self.model.key(request)) not in self._waiting:
                    fresh.append(request)
                self._waiting.setdefault(key, []).append(trial)
            else:
                self.finished(trial)
        if fresh:
            self.model.submit(fresh)

    def collect(self) -> None:
        for request, reply in self.model.collect():
            reply = replace(reply, received=time.time())
            self._advance([(trial, reply) for trial in self._waiting.pop(self._keep(request, reply))])
            self._watch_for_silence(request, reply)

    def _keep(self, request: Request, reply: Reply) -> str:
        key = self.model.key(request)
        if not reply.failed:
            self.store.put(key, reply)
        self.calls += 1
        self.spent += reply.cost or 0.0
        return key

    def _watch_for_silence(self, request: Request, reply: Reply) -> None:
        if reply.failed or self._early.total() >= _EARLY_REPLIES:
            return
        self._early[reply.stop == "length" and not visible(reply.text)] += 1
        if self._early[True] > _EARLY_REPLIES // 2:
            room = self.model.meter.room if self.model.meter else 0
            advice = f", or the room to think, now {room:,}, with -M thinking_tokens=N" if room else ""
            raise RunError(
                f"{self._early[True]} of the first {self._early.total()} replies ran out of tokens before an answer. "
                f"Raise the limit, now {request.max_tokens:,}, with --set max_output_tokens=N{advice}."
            )
