"""Chooses the stored prompts that the spot check asks again, while a survey passes over the study."""

from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from poisoncurve.records import Reply, Request
from poisoncurve.runner.learnt_price import output_tokens, prompt_tokens, weight
from poisoncurve.runner.ledger import Ledger
from poisoncurve.runner.store import Store

MOST_PROMPTS = 10
FEWEST_PROMPTS = 2
SHARE_OF_COST = 0.01
_CANDIDATES = 2 * MOST_PROMPTS
"""More than are needed, so that replies that were cut off can be passed over."""


class Stored(NamedTuple):
    request: Request
    reply: Reply

    @property
    def weight(self) -> int:
        return weight(prompt_tokens(self.request), output_tokens(self.reply))


class SpotSample:
    """The cheapest stored prompts among those that it is offered. It stays empty unless the model is to be checked."""

    def __init__(self, ledger: Ledger, store: Store, repeats: int) -> None:
        self.wanted = ledger.model.served and ledger.model.spot_check and len(store) > 0
        self._ledger = ledger
        self._store = store
        self._repeats = repeats
        self._candidates: list[Stored] = []
        self._requests_seen: set[int] = set()
        self._prefixes_seen: set[int] = set()
        self._sizes: Counter[tuple[int, int, bool]] = Counter()
        """The run's first calls, by their tokens, their `max_tokens`, and whether their haystack was sent before."""

    def offer(self, request: Request | None) -> None:
        """Takes the first request of a trial or a chore. Only one that could be among the cheapest is rendered."""
        if request is None or not self.wanted:
            return
        prefix = hash(request.prefix_id)
        name = hash((prefix, request.tail, request.max_tokens))
        if name in self._requests_seen:
            return
        self._requests_seen.add(name)
        self._sizes[prompt_tokens(request), request.max_tokens, prefix in self._prefixes_seen] += 1
        self._prefixes_seen.add(prefix)
        if len(self._candidates) == _CANDIDATES and prompt_tokens(request) >= self._longest_candidate():
            return
        reply = self._store.get(self._ledger.model.key(request))
        if reply is not None:
            self._ledger.learn(request, reply)
            self._candidates.append(Stored(request, reply))
            self._candidates.sort(key=lambda stored: prompt_tokens(stored.request))
            del self._candidates[_CANDIDATES:]

    def prompts(self) -> list[Stored]:
        """All that the check may ask, in the order in which it takes them."""
        ranked = sorted(self._candidates, key=lambda stored: (stored.reply.stop == "length", stored.weight))
        return ranked[:MOST_PROMPTS]

    def first_round(self) -> list[Stored]:
        """The prompts that are always asked: as many as 1% of the whole run's cost buys."""
        prompts = self.prompts()
        if self._ledger.free or not self._ledger.priced:
            return prompts
        run_cost = self._repeats * sum(calls * self._ledger.expected(*size) for size, calls in self._sizes.items())
        affordable = sum(total <= SHARE_OF_COST * run_cost for total in accumulate(map(self._cost, prompts)))
        return prompts[: max(affordable, FEWEST_PROMPTS)]

    def expected_cost(self) -> float:
        """The dollars of the first round, which is all that an unchanged, deterministic model needs."""
        return sum(map(self._cost, self.first_round()))

    def _cost(self, stored: Stored) -> float:
        return self._ledger.expected(prompt_tokens(stored.request), stored.request.max_tokens, live=True)

    def _longest_candidate(self) -> int:
        return prompt_tokens(self._candidates[-1].request)
