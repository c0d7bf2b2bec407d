"""What a command has spent, and the cap on each call of a model that has no meter of its own."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from poisoncurve.adapters import Model
from poisoncurve.adapters.hosted import prices
from poisoncurve.adapters.hosted.meter import CapReached
from poisoncurve.errors import InputError, RunError
from poisoncurve.records import Reply, Request, Usage
from poisoncurve.runner.learnt_price import LearntPrice, prompt_tokens

_UNMEASURED_RATIO = 2
"""The most tokens that a model is taken to count for each of the study's, until a reply shows its price."""
_FAILURES_BEFORE_A_PRICE = 3
_SURPRISE = 10
"""Calls go together only if each could cost this many times the dearest so far, and they would still fit the cap."""
_ROUNDING = 1e-9
"""Dollars. Three calls of $0.10 fit a cap of $0.30, though their floating-point sum is higher."""


class Ledger:
    """Every reply that a command receives is settled here.

    A hosted model's meter holds the cap over its own attempts. For any other model, `admit` lets a call go only if its
    worst cost fits beside those of the calls that are out. A model is free only until a reply reports a cost.
    """

    def __init__(self, model: Model, cap: float | None = None) -> None:
        self.model = model
        self.cap = math.inf if cap is None else cap
        self.free = model.meter.free if model.meter else model.free
        self.learnt = LearntPrice()
        self.calls = 0
        self._holds_cap = cap is not None and not model.meter
        self._stated = prices.stated(model.price) if model.price and not (model.meter or self.free) else None
        self._usage = Usage()
        self._reported = 0.0
        self._doubtful = 0.0
        self._priced_answers = 0
        self._unpriced_answers = 0
        self._held: dict[str, float] = {}

    @property
    def capped(self) -> bool:
        return self.cap < math.inf and not self.free

    @property
    def priced(self) -> bool:
        """Whether `expected` and `worst` rest on a price: one that is listed, stated or learnt."""
        if self.model.meter:
            return self.model.meter.price is not None
        return self._stated is not None or self.learnt.known

    @property
    def left(self) -> float:
        """The dollars under the cap that are not yet spent."""
        used = self.model.meter.used if self.model.meter else self._reported + self._doubtful
        return max(self.cap - used, 0) + _ROUNDING

    def expected(self, tokens: int, max_tokens: int, cached: bool = False, live: bool = False) -> float:
        """The likely dollars for a call. `live` leaves out the discount of a run that sends batches."""
        meter = self.model.meter
        if meter:
            usage = meter.expected(tokens, max_tokens, "read" if cached else "none")
            return meter.cost(usage, meter.options.batch and not live)
        if self.learnt.known:
            return self.learnt.expected(tokens)
        if self._stated:
            return self._stated.of(Usage(input=tokens, output=math.ceil(max_tokens / 4)), False)
        return 0.0

    def worst(self, tokens: int, max_tokens: int, shared: bool = False, ratio: float | None = None) -> float:
        """The dollars to set aside for a call, or 0 if nothing is known. The last two arguments are the meter's."""
        meter = self.model.meter
        if meter:
            return meter.worst(tokens, max_tokens, shared, meter.options.batch, ratio)
        bounds = [0.0]
        if self.learnt.known:
            bounds.append(self.learnt.worst(tokens, max_tokens))
        if self._stated:
            counted = tokens if self.learnt.known else _UNMEASURED_RATIO * tokens
            bounds.append(self._stated.of(Usage(input=counted, output=max_tokens), False))
        return max(bounds)

    def ample(self, tokens: int, max_tokens: int, shared: bool = False, ratio: float | None = None) -> float:
        """The dollars for a call whose reply is like those so far. It takes the arguments of `worst`."""
        worst = self.worst(tokens, max_tokens, shared, ratio)
        meter = self.model.meter
        if not meter:
            return min(self.expected(tokens, max_tokens), worst)
        if self.calls and not meter.lessons.output_tokens:  # a reply with no count stays counted at its worst
            return worst
        output = max(meter.expected(tokens, max_tokens).output, meter.lessons.longest_finished)
        return min(meter.worst(tokens, output, shared, meter.options.batch, ratio, room=0), worst)

    def cost_of(self, reply: Reply) -> float | None:
        """A reply's dollars: as it reports them, or else its usage at the model's price. None if unknown."""
        if reply.cost is not None:
            return float(reply.cost) if 0 <= float(reply.cost) < math.inf else None
        meter = self.model.meter
        if meter:  # the price may have been stated after the reply was stored
            return meter.cost(reply.usage, meter.options.batch) if meter.price and any(reply.usage) else None
        if self.free:
            return 0.0
        return self._stated.of(reply.usage, False) if self._stated and any(reply.usage) else None

    def learn(self, request: Request, reply: Reply) -> None:
        """Takes the price from a reply, new or stored."""
        cost = self.cost_of(reply)
        if self.model.meter or cost is None:
            return
        if cost == 0 and (self.free or reply.failed):  # neither shows a price
            return
        self.free = False
        self.learnt.learn(request, reply, cost)

    def admit(self, queue: deque[Request]) -> list[Request]:
        """Takes from the front of `queue` the requests that may go now. Raises RunError if none ever can."""
        if not self._holds_cap or (self.free and self.calls):
            admitted = list(queue)
            queue.clear()
            return admitted
        # One call goes first, and then no more at once than have shown their cost.
        most_out = min(max(self._priced_answers, 1), self.model.appetite)
        admitted = []
        while queue and len(self._held) < most_out:
            worst = self.worst(prompt_tokens(queue[0]), queue[0].max_tokens)
            if self._fits(worst):
                self._held[self.model.key(queue[0])] = worst
                admitted.append(queue.popleft())
            elif self._held:
                break
            else:
                raise CapReached(self.cap, f": the next call could cost ${worst:,.4f}" if worst else "")
        return admitted

    def _fits(self, worst: float) -> bool:
        if self._held:
            surprise = _SURPRISE * self.learnt.highest_cost * (len(self._held) + 1)
            if not 0 < surprise <= self.left:  # costs of $0 bound nothing
                return False
        if not worst:  # only a call can show the price
            return self.free or self.left > _ROUNDING
        return sum(self._held.values()) + worst <= self.left

    def settle(self, request: Request, reply: Reply) -> Reply:
        """Counts a reply, failed or not, and gives it back with its cost."""
        held = self._held.pop(self.model.key(request), 0.0) if self._held else 0.0
        cost = self.cost_of(reply)
        self.calls += 1
        self._usage = Usage.total((self._usage, reply.usage))
        self._reported += cost or 0.0
        self.learn(request, reply)
        if reply.failed:
            if cost is None and reply.stop != "too_long":  # it may have been billed before it failed
                self._doubtful += held
        elif cost is None:
            self._unpriced_answers += 1
        else:
            self._priced_answers += 1
        return reply if cost is reply.cost else replace(reply, cost=cost)

    def require_costs(self, last: Reply) -> None:
        """Stops a run whose replies so far, which end with `last`, have passed the cap or give no means to keep it."""
        if not self._holds_cap or self.free:
            return
        if self._reported > self.cap + _ROUNDING:
            raise CapReached(self.cap, ": a call cost more than the earlier ones gave reason to expect")
        if self._unpriced_answers:
            # Once part of the run is bought, its complete items are worth keeping.
            error = RunError if self._priced_answers else InputError
            raise error(
                f"A cap needs the cost of every call, and a reply of {self.model.name} has none. Return a Reply with "
                "its `cost`, state that the model is free (price=0 for a function, `free = True` in an adapter), "
                "or leave out --max-cost (max_cost= in Python)."
            )
        if not self.priced and self.calls >= _FAILURES_BEFORE_A_PRICE:
            raise RunError(f"The first {self.calls} calls failed, so the cap has no price to go by. {last.detail}")

    def bill(self) -> dict[str, Any] | None:
        """What this command has spent, as the summary keeps it. None for a model with no sign of costing anything."""
        meter = self.model.meter
        if meter:  # it has also counted the attempts that gave no reply
            known = meter.price is not None
            dollars = meter.billed if known else 0.0
            doubtful = meter.doubtful if known else 0.0
            complete = known or not self.calls
        else:
            if not self._may_cost():
                return None
            dollars = self._reported
            doubtful = self._doubtful
            complete = not self._unpriced_answers
        return {
            "calls": self.calls,
            "usage": self._usage._asdict(),
            "dollars": dollars,
            "doubtful": doubtful,
            "complete": complete,
        }

    def _may_cost(self) -> bool:
        if self._reported:
            return True
        if self.free:
            return False
        if self._priced_answers and not self._unpriced_answers:  # every reply has reported $0
            return self.model.served
        return self.model.served or self.capped or self.priced or any(self._usage)

    def spent(self) -> float | None:
        """The dollars that this command has spent, or None if they are unknown."""
        bill = self.bill()
        if bill is None:
            return None if self._unpriced_answers else 0.0
        return bill["dollars"] if bill["complete"] else None


def amount(bill: Mapping[str, Any]) -> str:
    """What a `Ledger.bill` comes to, in words."""
    if bill["complete"]:
        words = _dollars(bill["dollars"])
    elif bill["dollars"]:
        words = f"at least {_dollars(bill['dollars'])}, as some replies had no cost"
    else:
        usage = Usage(**bill["usage"])
        tokens = f"{usage.prompt:,} input and {usage.output:,} output tokens" if any(usage) else "no token counts"
        words = f"unknown, for {bill['calls']:,} call{'' if bill['calls'] == 1 else 's'} with {tokens}"
    if bill["doubtful"]:
        words += f", and at most {_dollars(bill['doubtful'])} more on calls that broke off or gave no usage"
    return words


def _dollars(dollars: float) -> str:
    return f"${dollars:,.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"
