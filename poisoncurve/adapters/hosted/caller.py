"""From one request to one reply: its attempts, their checks, and the bill."""

import json
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from poisoncurve.adapters.hosted.adjust import SYSTEM, Adjuster
from poisoncurve.adapters.hosted.billing import Billing
from poisoncurve.adapters.hosted.dialect import Completion, Dialect, Json
from poisoncurve.adapters.hosted.faults import FATAL, Fault
from poisoncurve.adapters.hosted.limits import OutputLimits
from poisoncurve.adapters.hosted.meter import Meter, prompt_tokens, rung
from poisoncurve.adapters.hosted.order import Order
from poisoncurve.adapters.hosted.throttle import Halted, Patience, Throttle
from poisoncurve.adapters.hosted.truncation import TruncationCheck, Verdict
from poisoncurve.errors import RunError
from poisoncurve.records import Reply, Request, Usage

_FAILURES_AT_FIRST, _FAILURES_LATER = 12, 100
_UNEXPLAINED = ("rejected", "server error", "cut short")
_OF_THE_PROMPT = ("filtered", "over the per-minute limit")
"""Faults that say nothing of how other calls will fare."""
_ONLY_THINKING = (
    "The reply has thinking and no answer. The server may be putting the answer among the thinking "
    "(`reasoning_content`): check its reasoning parser and chat template."
)
_NO_TEXT = "The reply has no text. Some servers answer so beyond their window: raise it, or state -M window."


class Caller:
    """Safe to use from many threads."""

    def __init__(
        self,
        dialect: Dialect,
        meter: Meter,
        window: int | None,
        count: Callable[[str], int],
        key: Callable[[Request], str],
    ) -> None:
        self.dialect = dialect
        self.meter = meter
        self.window = window
        self.key = key
        self.options = dialect.options
        self.endpoint = dialect.endpoint
        self.throttle = Throttle(self.options.concurrency)
        self.billing = Billing(meter, count)
        self.limits = OutputLimits(meter, window)
        self.adjuster = Adjuster(dialect, meter, self.limits)
        self.truncation = TruncationCheck(meter, self.endpoint.official, self._probe)
        self.log: dict[int, Counter[str]] = defaultdict(Counter)
        """How each attempt ended, by prompt length."""
        self.unchecked: dict[str, Any] = {}
        """Completions, each with its order, that are paid for but are yet to be checked for truncation."""
        self.sending: dict[Request, float] = {}
        """When each attempt that is out was sent."""
        self.unscored: set[Request] = set()
        """Requests whose replies are for no trial, and so are not worth a check for truncation."""
        self.lock = threading.Lock()
        self._failures = 0
        self._has_answered = meter.lessons.replies > 0
        self._lengths_met: set[int] = set()
        self._first_of_a_length = threading.Lock()

    def call(self, request: Request, shared: bool) -> Reply:
        """Raises RunError if the run cannot go on, and Halted if it is already over."""
        barred = self.truncation.bar(request)
        if barred:
            return barred
        if self.window and request.tokens + self.limits.least(request) > self.window:
            return Reply("", "too_long", detail=f"The prompt and its reply exceed the window of {self.window:,}.")
        key = self.key(request)
        try:
            while True:
                if key not in self.unchecked:
                    self.unchecked[key] = self._persist(request, shared)
                reply = self.reply(request, shared)
                if reply:
                    return reply
        except Fault as fault:
            return self.failure(fault)

    def order(self, request: Request, shared: bool, batch: bool, stream: bool = False) -> tuple[Json, Order]:
        """The body to send for a request, as the endpoint is now known to want it, and the order that describes it."""
        room = self.meter.room
        rejected = self.meter.lessons.rejected
        limit = self.limits.of(request, self.billing.ours(request))
        folded = bool(request.system) and SYSTEM in rejected
        shown = replace(request, system="", head=f"{request.system}\n\n{request.head}") if folded else request
        body = self.dialect.body(shown, limit, shared and self.options.cache, stream, rejected)
        sent = _parameters(body)
        if folded:
            sent[SYSTEM] = "folded into the user message"
        worst = self.billing.worst(request, limit, shared, batch)
        likely = min(self.billing.likely(request, batch), worst)
        return body, Order(sent, room, worst, likely, batch)

    def reply(self, request: Request, shared: bool) -> Reply | None:
        """Checks the request's completion. None means that it must be asked again, with room to think."""
        key = self.key(request)
        done = Completion.restored(self.unchecked[key][0])
        order = Order(*self.unchecked[key][1])
        if done.stop == "stop" and done.usage and done.usage.output == order.limit:  # not every server admits a cut
            done = done._replace(stop="length")
        if self.adjuster.learns(request, order, done):
            del self.unchecked[key]
            self.record(request.tokens, "adjusted")
            return None
        verdict = self._verdict(request, order, done, shared)
        del self.unchecked[key]
        cost = self.billing.cost(request, order, done) if self.meter.price else None
        reply = Reply(
            done.text, done.stop, done.usage or Usage(), "", cost, order.sent, done.served_model, done.provider
        )
        if isinstance(verdict, Reply):
            return replace(reply, text="", stop=verdict.stop, detail=verdict.detail)
        self.record(request.tokens, verdict)
        with self.lock:
            self._failures = 0
            self._has_answered = True
            self._learn_from_answer(request, order, done, shared)
        return reply

    def _verdict(self, request: Request, order: Order, done: Completion, shared: bool) -> Verdict:
        if done.blank:
            self.record(request.tokens, "empty")
            fault = Fault("empty", _ONLY_THINKING if done.thought else _NO_TEXT)
            if not self._has_answered:  # else it is probably this length that fails, and others will not
                self._count_failure(fault)
            return self.failure(fault, counted=False)
        if request in self.unscored:
            return "answered"
        verdict = self.truncation.verdict(request, self.billing.ours(request), done, order.limit, shared)
        if isinstance(verdict, Reply):
            self.record(request.tokens, "truncated" if verdict.stop == "truncated" else "could not be checked")
        return verdict

    def _learn_from_answer(self, request: Request, order: Order, done: Completion, shared: bool) -> None:
        lessons = self.meter.lessons
        usage = done.usage
        if done.stop == "stop":
            output = usage.output if usage else self.billing.count(done.text)
            lessons.longest_finished = max(lessons.longest_finished, output)
        if usage and usage.cache_write and not (shared or order.batch):
            lessons.writes_unasked = True
        if usage and request.purpose == "task":
            lessons.tally(self.billing.ours(request), prompt_tokens(usage), usage.output)

    def failure(self, fault: Fault, counted: bool = True) -> Reply:
        """The reply for a call that is given up. Raises RunError where other calls would fail too."""
        if fault.kind in (*FATAL, "unreachable"):
            raise self.fatal(fault)
        message = self.endpoint.quote(fault.message)
        if fault.kind == "too long":
            return Reply("", "too_long", detail=message)
        if counted and fault.kind not in _OF_THE_PROMPT:
            self._count_failure(fault)
        return Reply("", "error", detail=f"{fault.kind.capitalize()}: {message}")

    def _count_failure(self, fault: Fault) -> None:
        with self.lock:
            self._failures += 1
            proven = self.meter.lessons.replies or self.throttle.answers
            if self._failures >= (_FAILURES_LATER if proven else _FAILURES_AT_FIRST):
                where = f"{self.endpoint.url} ({fault.kind})"
                message = self.endpoint.quote(fault.message)
                raise RunError(f"{self._failures} calls in a row failed at {where}: {message}")

    def fatal(self, fault: Fault) -> RunError:
        endpoint = self.endpoint
        message = endpoint.quote(fault.message).rstrip(".")
        if fault.kind == "bad key" and not endpoint.key:
            advice = "To send one, name its environment variable with -M key_variable=NAME."
            if endpoint.key_withheld:
                advice += f" {endpoint.key_variable} is not sent to another's server unless it is named so."
            return RunError(f"{endpoint.url} refused a call with no key: {message}. {advice}")
        causes = {
            "bad key": f"{endpoint.url} refused the key in {endpoint.key_variable}",
            "no credit": f"The account at {endpoint.url} has no credit left",
            "unknown model": f"{endpoint.url} has no model {self.dialect.name!r}, or --base-url is wrong",
            "unreachable": f"Cannot reach {endpoint.url}",
        }
        return RunError(f"{causes[fault.kind]}: {message}.")

    def record(self, tokens: int, ending: str) -> None:
        with self.lock:
            self.log[rung(tokens)][ending] += 1

    def _probe(self, request: Request, shared: bool) -> Completion | None:
        """The completion of a request that is no trial, or None if the server refuses it as too long."""
        try:
            done, _ = self._persist(request, shared)
        except Fault as fault:
            if fault.kind == "too long":
                return None
            raise
        self.record(request.tokens, "answered")
        return done

    def _persist(self, request: Request, shared: bool) -> tuple[Completion, Order]:
        """Attempts until there is a completion, or raises the last fault."""
        patience = Patience(self.throttle, self.options.retries)
        adjuster = self.adjuster
        stream = True
        while True:
            # The lesson is drawn, and a fatal fault acted on, before the next call gets its turn.
            with self.throttle.turn(request.tokens) as ended, self._alone_if_first(request):
                result, order = self._attempt(request, shared, stream)
                if adjuster.learns(request, order, result):
                    self.record(request.tokens, "adjusted")
                    continue
                ended(result.kind if isinstance(result, Fault) else "answered")
                if isinstance(result, Completion):
                    self._lengths_met.add(rung(request.tokens))
                    if "stream" in order.sent and result.usage is not None:
                        adjuster.streams = True
                    if not stream:
                        adjuster.reject("stream")
                    return result, order
                self.record(request.tokens, result.kind)
                if result.kind in FATAL or (result.kind == "unreachable" and not self.throttle.answers):
                    raise self.fatal(result)
            if not patience.waits_out(result):
                if adjuster.streams or "stream" not in order.sent or result.kind not in _UNEXPLAINED:
                    raise result
                stream = False  # a server that cannot stream need not say so

    @contextmanager
    def _alone_if_first(self, request: Request) -> Iterator[None]:
        """Under a cap, one call at each length goes first: a server may ignore the output limit, and run long there."""
        length = rung(request.tokens)
        if self.meter.cap < math.inf and not self.endpoint.official and length not in self._lengths_met:
            with self._first_of_a_length:
                if length not in self._lengths_met:
                    yield
                    return
        yield

    def _attempt(self, request: Request, shared: bool, stream: bool) -> tuple[Completion | Fault, Order]:
        body, order = self.order(request, shared, False, stream)
        content = json.dumps(body).encode()
        del body
        order = self.billing.hold(request, order, shared)
        result: Completion | Fault | None = None
        self.sending[request] = time.monotonic()
        try:
            if self.throttle.halted.is_set():
                raise Halted
            result = self.dialect.post(content)
        except Fault as fault:
            result = fault.with_traceback(None)
            result.discount_echo(request)
        finally:
            del self.sending[request]
            self.billing.settle(request, order, result)
        return exhausted(result), order


def exhausted(result: Completion | Fault) -> Completion | Fault:
    """Some services report a reply that ran out of tokens as an error."""
    return Completion("", "length", None) if isinstance(result, Fault) and result.kind == "out of tokens" else result


def _parameters(body: Json) -> Json:
    """What a body has besides the model's name and the messages' text."""
    sent = {name: value for name, value in body.items() if name not in ("model", "messages", "system")}
    content = body["messages"][-1]["content"]
    if not isinstance(content, str):
        sent |= {name: value for name, value in content[0].items() if name not in ("type", "text")}
    if "prompt_cache_key" in sent:
        sent["prompt_cache_key"] = "one for each haystack"
    return sent
