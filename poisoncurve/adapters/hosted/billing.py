"""Puts each attempt on the meter: its worst cost while it is out, and then what it turned out to cost."""

from collections.abc import Callable
from functools import lru_cache

from poisoncurve.adapters.hosted.dialect import Completion
from poisoncurve.adapters.hosted.faults import Fault
from poisoncurve.adapters.hosted.meter import CapReached, Meter, prompt_tokens
from poisoncurve.adapters.hosted.order import Order
from poisoncurve.records import Request, Usage


class Billing:
    """Safe to use from many threads."""

    def __init__(self, meter: Meter, count: Callable[[str], int]) -> None:
        self.meter = meter
        self.count = lru_cache(maxsize=64)(count)

    def ours(self, request: Request) -> int:
        """The tokens of both messages, by the study's tokenizer."""
        return request.tokens + self.count(request.system)

    def worst(self, request: Request, limit: int, shared: bool, batch: bool) -> float:
        """The most that the request can cost when sent with the output limit `limit`."""
        ratio = self._bytes_per_token(request) if self.meter.counts_by_bytes else None
        return self.meter.worst(self.ours(request), limit, shared, batch, ratio, room=0)

    def likely(self, request: Request, batch: bool) -> float:
        """The request's expected cost, with no cache."""
        return self.meter.cost(self.meter.expected(self.ours(request), request.max_tokens), batch)

    def cost(self, request: Request, order: Order, done: Completion) -> float:
        """What a completion cost. Without usage it is an estimate."""
        if done.usage:
            return self.meter.cost(done.usage, order.batch)
        usage = self.meter.expected(self.ours(request), min(request.max_tokens, order.limit))
        output = max(usage.output, self.count(done.text))
        return self.meter.cost(usage._replace(output=output), order.batch)

    def hold(self, request: Request, order: Order, shared: bool) -> Order:
        """Sets a live attempt's worst cost aside, and gives its order with that amount. Raises CapReached."""
        meter = self.meter
        while True:
            if not meter.hold(order.worst, wait=not meter.options.batch):  # batches settle on this very thread
                raise CapReached(meter.cap)
            # The calls that it waited for may have shown that the worst is worse.
            worst = self.worst(request, order.limit, shared, batch=False)
            if worst <= order.worst:
                return order
            meter.settle(order.worst)
            order = order._replace(worst=worst)

    def settle(self, request: Request | None, order: Order, result: Completion | Fault | None) -> None:
        """Frees what an attempt held. Where no usage says what was billed, the cap goes on counting the worst.

        `request` is None for a batch's result that this run has not asked for. `result` is None if nothing was sent.
        """
        if result is None or (isinstance(result, Fault) and not (result.begun or result.usage)):
            self.meter.settle(order.worst)
        elif result.usage:
            self._settle_counted(request, order, result.usage)
        elif isinstance(result, Fault):
            self.meter.settle(order.worst, doubtful=order.worst)
        elif request is None:
            self.meter.settle(order.worst, order.likely, order.worst - order.likely)
        else:
            self._settle_uncounted(request, order, result)

    def _settle_counted(self, request: Request | None, order: Order, usage: Usage) -> None:
        meter = self.meter
        meter.observe_output(usage.output, order.limit)
        if request is not None:
            meter.observe_input(self.ours(request), prompt_tokens(usage))
        billed = meter.cost(usage, order.batch)
        # Some servers count the prompt alone.
        at_most = billed if usage.output else meter.cost(usage._replace(output=order.limit), order.batch)
        meter.settle(order.worst, billed, at_most - billed)

    def _settle_uncounted(self, request: Request, order: Order, done: Completion) -> None:
        """No tokenizer makes more tokens of a text than it has bytes."""
        meter = self.meter
        meter.observe_bytes(self._bytes_per_token(request))
        meter.observe_output(_size(done.text), order.limit)
        billed = self.cost(request, order, done)
        at_most = max(self.worst(request, order.limit, True, order.batch), billed)
        meter.settle(order.worst, billed, at_most - billed)

    def _bytes_per_token(self, request: Request) -> float:
        return (_size(request.system) + _size(request.prompt)) / max(self.ours(request), 1)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
