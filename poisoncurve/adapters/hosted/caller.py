"""From one request to one reply: attempts, what they teach, the check of the count, and the bill."""

import json
import math
import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from poisoncurve.adapters.hosted.counts import CountCheck
from poisoncurve.adapters.hosted.dialect import Completion, Dialect, Json
from poisoncurve.adapters.hosted.faults import FATAL, Fault
from poisoncurve.adapters.hosted.meter import FRAME, CapReached, Meter, rung
from poisoncurve.adapters.hosted.throttle import Halted, Patience, Throttle
from poisoncurve.errors import RunError
from poisoncurve.records import Reply, Request, Usage
from poisoncurve.thinking import visible

_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecogni|extra|permitted|max_completion_tokens", re.I)
_FAILURES_AT_FIRST, _FAILURES_LATER = 12, 100
_CUT = (
    "The server cuts long prompts: it read {theirs:,} tokens of a prompt of {ours:,}. Raise its window "
    "(OLLAMA_CONTEXT_LENGTH or num_ctx on Ollama, -c on llama-server, --max-model-len on vLLM), or state -M window. "
    "If it only miscounts, -M check_counts=false."
)
_FIT = " Room to think counts too: state -M window, and it is fitted in."
_LESS_ROOM = " Room to think counts too: lower it with -M thinking_tokens=N."
_UNEXPLAINED = ("rejected", "server error", "cut short")


class Order(NamedTuple):
    """What an attempt asks for. `sent` is its body without the prompt."""

    sent: Json
    room: int
    worst: float
    likely: float
    batch: bool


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
        self.dialect, self.meter, self.window, self.key = dialect, meter, window, key
        self.options, self.endpoint = dialect.options, dialect.endpoint
        self.throttle = Throttle(self.options.concurrency)
        self.check = CountCheck(meter.lessons, count, self.endpoint.official)
        self.log: dict[int, Counter[str]] = defaultdict(Counter)
        """How each attempt ended, by prompt length."""
        self.unchecked: dict[str, Any] = {}
        """Completions, each with its order, that are paid for but whose count is yet to be checked."""
        self.sending: dict[Request, float] = {}
        """When each attempt that is out was sent."""
        self.lock = threading.Lock()
        self._failures = 0
        self._streams = self.endpoint.official or meter.lessons.replies > 0
        """Whether the endpoint is known to stream a reply with its usage."""

    def call(self, request: Request, shared: bool) -> Reply:
        """Raises RunError if the run cannot go on, and Halted if it is already over."""
        if request.tokens >= self.check.shortest_cut:
            return Reply("", "truncated", detail=self._cut_advice())
        if self.window and request.tokens + request.max_tokens > self.window:
            return Reply("", "too_long", detail=f"The prompt and its reply exceed the window of {self.window:,}.")
        key = self.key(request)
        try:
            while True:
                if key not in self.unchecked:
                    self.unchecked[key] = self._persist(request, shared)
                if reply := self.reply(request, shared):
                    return reply
        except Fault as fault:
            return self.failure(fault)

    def probe(self, request: Request, shared: bool = False) -> int | None:
        """The server's count of a request that is no trial."""
        try:
            usage = self._persist(request, shared)[0].usage
        except Fault as fault:
            if fault.kind == "too long":
                return None
            raise
        if not usage:
            raise Fault("server error", "The server gave no token count for a check.")
        self.record(request.tokens, "answered")
        return prompt_tokens(usage)

    def order(self, request: Request, shared: bool, batch: bool, stream: bool = False) -> tuple[Json, Order]:
        meter, ours = self.meter, self.check.ours(request)
        room = full_room = meter.room
        if self.window:
            room = max(min(room, self.window - math.ceil(ours * meter.ratio * 1.01) - FRAME - request.max_tokens), 0)
        limit, marked = request.max_tokens + room, shared and self.options.cache
        body = self.dialect.body(request, limit, marked, stream, meter.lessons.rejected)
        sent = {name: value for name, value in body.items() if name not in ("model", "messages", "system")}
        if not isinstance(content := body["messages"][-1]["content"], str):
            sent |= {name: value for name, value in content[0].items() if name not in ("type", "text")}
        if "prompt_cache_key" in sent:
            sent["prompt_cache_key"] = "one for each haystack"
        worst = meter.worst(ours, request.max_tokens, shared, batch)
        return body, Order(sent, full_room, worst, min(self.likely(request, batch), worst), batch)

    def likely(self, request: Request, batch: bool) -> float:
        """The request's expected cost, with no cache."""
        return self.meter.cost(self.meter.expected(self.check.ours(request), request.max_tokens), batch)

    def settle(self, order: Order, result: Completion | Fault | None) -> None:
        """Where no usage says what the service has billed, the cap goes on counting the worst."""
        if result and result.usage:
            self.meter.settle(order.worst, self.meter.cost(result.usage, order.batch))
        elif isinstance(result, Completion):
            self.meter.settle(order.worst, order.likely, order.worst - order.likely)
        else:
            self.meter.settle(order.worst, 0.0, order.worst if result and result.begun else 0.0)

    def learns(self, order: Order, result: Completion | Fault) -> bool:
        """Whether the result shows a better way to ask, so that the request should go again."""
        lessons = self.meter.lessons
        if isinstance(result, Completion):
            starved = result.stop == "length" and (result.thought or not visible(result.text))
            if starved or result.thought:
                lessons.thinks = True
            if "stream" in order.sent and not self._streams and result.text and result.usage is None:
                return self._reject("stream")  # a reply that is not streamed may have the count
            return starved and self.meter.room > order.room
        if result.kind != "rejected":
            return False
        text = f"{result.parameter} {result.message}"
        names = [*self.dialect.optional, "effort", "thinking"]
        found = {name: m.start() for name in names if (m := re.search(rf"(?<![a-z]){name}(ing)?\b", text, re.I))}
        named = [name for name in sorted(found, key=found.__getitem__) if name in json.dumps(order.sent)]
        if not named or (named[0] == "max_tokens" and not _UNSUPPORTED.search(text)):
            return False
        name = named[0]
        if name in ("effort", "thinking") or (name == "temperature" and self.options.temperature):
            setting = "temperature" if name == "temperature" else "effort"
            raise RunError(f"{self.dialect.name} rejects -M {setting}: {self.endpoint.quote(result.message)}")
        if name in self.dialect.signs_of_thinking:
            lessons.thinks = True
        return name in order.sent and self._reject(name)

    def _reject(self, parameter: str) -> bool:
        with self.lock:
            self.meter.lessons.rejected = sorted({*self.meter.lessons.rejected, parameter})
        return True

    def reply(self, request: Request, shared: bool) -> Reply | None:
        """Checks the request's completion. None means that it must be asked again, with room to think."""
        key, lessons = self.key(request), self.meter.lessons
        done, order = Completion.restored(self.unchecked[key][0]), Order(*self.unchecked[key][1])
        usage = done.usage or Usage()
        if self.learns(order, done._replace(usage=usage)):
            del self.unchecked[key]
            self.record(request.tokens, "adjusted")
            return None
        ours, theirs, whole = self.check.ours(request), prompt_tokens(usage), True
        if theirs and self.options.check_counts:
            whole = self.check.whole(request, theirs, lambda other: self.probe(other, shared and bool(other.haystack)))
        elif theirs:
            self.check.learn(ours, theirs)
        del self.unchecked[key]
        cost = None if self.meter.price is None else self.meter.cost(usage, order.batch) if theirs else order.likely
        if not whole:
            self.record(request.tokens, "truncated")
            return Reply("", "truncated", usage, self._cut_advice(), cost, order.sent)
        self.record(request.tokens, "answered" if theirs and self.options.check_counts else "unchecked")
        with self.lock:
            self._failures = 0
            lessons.writes_unasked |= usage.cache_write > 0 and not (shared or order.batch)
            if theirs:
                lessons.tally(ours, theirs, usage.output)
        return Reply(done.text, done.stop, usage, "", cost, order.sent, done.served_model, done.provider)

    def _cut_advice(self) -> str:
        return _CUT.format(theirs=self.check.ceiling, ours=self.check.shortest_cut)

    def failure(self, fault: Fault, counted: bool = True) -> Reply:
        """The reply for a call that is given up. Raises RunError where other calls would fail too."""
        message = self.endpoint.quote(fault.message)
        if fault.kind in (*FATAL, "unreachable"):
            raise self.fatal(fault)
        if fault.kind == "too long":
            return Reply("", "too_long", detail=message + _FIT * bool(self.meter.room and not self.window))
        if self.meter.room and re.search(r"max_\w*tokens", message):
            message += _LESS_ROOM
        if counted and fault.kind not in ("filtered", "over the per-minute limit"):
            with self.lock:
                self._failures += 1
                proven = self.meter.lessons.replies or self.throttle.answers
                if self._failures >= (_FAILURES_LATER if proven else _FAILURES_AT_FIRST):
                    where = f"{self.endpoint.url} ({fault.kind})"
                    raise RunError(f"{self._failures} calls in a row failed at {where}: {message}")
        return Reply("", "error", detail=f"{fault.kind.capitalize()}: {message}")

    def fatal(self, fault: Fault) -> RunError:
        endpoint = self.endpoint
        key = f"the key in {endpoint.key_variable}" if endpoint.key else f"a call with no {endpoint.key_variable}"
        causes = {
            "bad key": f"{endpoint.url} refused {key}",
            "no credit": f"The account at {endpoint.url} has no credit left",
            "unknown model": f"{endpoint.url} has no model {self.dialect.name!r}, or --base-url is wrong",
            "unreachable": f"Cannot reach {endpoint.url}",
        }
        return RunError(f"{causes[fault.kind]}: {endpoint.quote(fault.message).rstrip('.')}.")

    def record(self, tokens: int, ending: str) -> None:
        with self.lock:
            self.log[rung(tokens)][ending] += 1

    def _persist(self, request: Request, shared: bool) -> tuple[Completion, Order]:
        """Attempts until there is a completion, or raises the last fault."""
        patience, stream = Patience(self.throttle, self.options.retries), True
        while True:
            # The lesson is drawn, and a fatal fault acted on, before the next call gets its turn.
            with self.throttle.turn(request.tokens) as ended:
                result, order = self._attempt(request, shared, stream)
                if self.learns(order, result):
                    self.record(request.tokens, "adjusted")
                    continue
                ended(result.kind if isinstance(result, Fault) else "answered")
                if isinstance(result, Completion):
                    self._streams |= "stream" in order.sent and result.usage is not None
                    if not stream:
                        self._reject("stream")
                    return result, order
                self.record(request.tokens, result.kind)
                if result.kind in FATAL or (result.kind == "unreachable" and not self.throttle.answers):
                    raise self.fatal(result)
            if not patience.waits_out(result):
                if self._streams or "stream" not in order.sent or result.kind not in _UNEXPLAINED:
                    raise result
                stream = False  # a server that cannot stream need not say so

    def _attempt(self, request: Request, shared: bool, stream: bool) -> tuple[Completion | Fault, Order]:
        body, order = self.order(request, shared, False, stream)
        content = json.dumps(body).encode()
        del body
        result: Completion | Fault | None = None
        if not self.meter.hold(order.worst, wait=not self.options.batch):  # batches settle on this very thread
            raise CapReached(self.meter.cap)
        self.sending[request] = time.monotonic()
        try:
            if self.throttle.halted.is_set():
                raise Halted
            result = self.dialect.post(content)
        except Fault as fault:
            result = fault.with_traceback(None)
        finally:
            del self.sending[request]
            self.settle(order, result)
        return exhausted(result), order


def exhausted(result: Completion | Fault) -> Completion | Fault:
    """Some services report a reply that ran out of tokens as an error."""
    return Completion("", "length", None) if isinstance(result, Fault) and result.kind == "out of tokens" else result


def prompt_tokens(usage: Usage | None) -> int:
    return usage.input + usage.cache_read + usage.cache_write if usage else 0
