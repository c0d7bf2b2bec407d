"""The finished trials of a run, what it would take to buy them again, and where their replies came from."""

from collections import Counter
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from poisoncurve.records import Reply, Usage
from poisoncurve.runner.ledger import Ledger
from poisoncurve.runner.origins import Origin
from poisoncurve.runner.trial import Errand, Trial


class _Purchase(NamedTuple):
    """`sent` is an index into the distinct sets of parameters."""

    cost: float | None
    usage: Usage
    sent: int
    served_model: str
    provider: str
    received: float | None


class _Finished(NamedTuple):
    place: int
    row: dict[str, Any]
    keys: list[str]


class Results:
    def __init__(self, ledger: Ledger) -> None:
        self.advance: Callable[[], None] = lambda: None
        """Called as each trial or chore ends."""
        self._ledger = ledger
        self._trials: dict[int, _Finished] = {}
        self._chores: list[str] = []
        self._purchases: dict[str, _Purchase] = {}
        self._sent: list[Any] = []

    def __contains__(self, number: int) -> bool:
        return number in self._trials

    def add(self, work: Trial | Errand) -> None:
        keys = []
        for request, reply in zip(work.requests, work.replies, strict=True):
            if not reply.failed:
                key = self._ledger.model.key(request)
                keys.append(key)
                self._purchases[key] = self._purchase(reply)
        if isinstance(work, Errand):
            self._chores += keys
        else:
            self._trials[work.number] = _Finished(work.place, work.row(), keys)
        self.advance()

    def keep_complete_items(self, per_item: int) -> None:
        """Drops the items that lack a trial under some condition or arm, so that all cells ask the same questions."""
        sizes = Counter(trial.place for trial in self._trials.values())
        self._trials = {number: trial for number, trial in self._trials.items() if sizes[trial.place] == per_item}

    def rows(self) -> list[dict[str, Any]]:
        return [self._trials[number].row for number in sorted(self._trials)]

    def totals(self) -> dict[str, Any]:
        """The `cost`, `usage` and parameters `sent` of the calls behind the trials."""
        bought = self._distinct().values()
        costs = [one.cost for one in bought]
        forms = Counter(one.sent for one in bought)
        return {
            "cost": None if None in costs else sum(filter(None, costs), 0.0),
            "usage": Usage.total(one.usage for one in bought)._asdict(),
            "sent": [
                {"parameters": self._sent[n], "calls": calls} for n, calls in forms.most_common() if self._sent[n]
            ],
        }

    def origins(self, bought_now: Container[str]) -> list[Origin]:
        """One for each call behind the trials. `bought_now` has the keys of the replies that this command stored."""
        return [
            Origin(one.served_model, one.provider, one.received, reused=key not in bought_now)
            for key, one in self._distinct().items()
        ]

    def _distinct(self) -> dict[str, _Purchase]:
        """Chores' calls are included, and a request that several trials make is bought once."""
        keys = {*self._chores, *(key for trial in self._trials.values() for key in trial.keys)}
        return {key: self._purchases[key] for key in sorted(keys)}

    def _purchase(self, reply: Reply) -> _Purchase:
        if reply.sent not in self._sent:
            self._sent.append(reply.sent)
        cost = self._ledger.cost_of(reply)
        sent = self._sent.index(reply.sent)
        return _Purchase(cost, reply.usage, sent, reply.served_model, reply.provider, reply.received)
