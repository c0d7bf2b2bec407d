"""A model behind an HTTP API."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from poisoncurve.adapters.base import Cut, Memory, Model
from poisoncurve.adapters.hosted import prices
from poisoncurve.adapters.hosted.adjust import SYSTEM
from poisoncurve.adapters.hosted.batches import Batches
from poisoncurve.adapters.hosted.caller import Caller
from poisoncurve.adapters.hosted.dialect import Dialect
from poisoncurve.adapters.hosted.limits import RETRY_TOKENS
from poisoncurve.adapters.hosted.live import Live
from poisoncurve.adapters.hosted.meter import FRAME, Lessons, Meter
from poisoncurve.adapters.hosted.options import HostedOptions
from poisoncurve.records import Reply, Request, digest
from poisoncurve.settings import validate

UNCHECKED = "Some replies were not checked for a prompt that the server cut short."
SAMPLED = "The endpoint takes no temperature, so its replies are sampled, and a new run may differ."
_CLAUDE_RATIO = 1.5
"""Recent Claude models count about this many tokens for each of o200k_base's. The first reply replaces the guess."""
_TELLING_TEXTS = ("48217733 20270102", "naïve café 答案 ответ", "The ferryman's unmended hammock.")


class HostedModel(Model):
    meter: Meter
    served = True

    def __init__(self, kind: type[Dialect], name: str, options: Mapping[str, Any]) -> None:
        self.options = settings = validate(HostedOptions, options, "model setting")
        self.dialect = dialect = kind(name, settings)
        endpoint = dialect.endpoint
        listed = prices.listed(name, endpoint)
        price = prices.stated(settings.price) if settings.price else listed
        if price:
            dialect.paid_writes = (listed or price).charges_for_writes
        guess = _CLAUDE_RATIO if "claude" in name.lower() and not endpoint.local else 1.0
        self.meter = Meter(price, settings, endpoint.local, guess)
        self.meter.shortest_cached = dialect.shortest_cached
        self.meter.obeys_limit = endpoint.official
        variant = settings.model_dump(include={"temperature", "effort", "thinking_tokens"}, exclude_defaults=True)
        super().__init__(f"{dialect.sdk}/{name}", variant, settings.window or (listed.window if listed else None))
        self.endpoint = endpoint.url
        self.retry_tokens = settings.retry_tokens
        # A second try is worth its price only with more room than the first.
        self.usual_retry_tokens = max(RETRY_TOKENS, 2 * self.meter.thinking_room)
        self.spot_check = settings.spot_check

    def attach(self, memory: Memory, count: Callable[[str], int]) -> None:
        # Ratios hold for one tokenizer of ours, which its counts of a few texts stand for.
        self._note = f"lessons {digest(self.name, self.endpoint, self.variant, [*map(count, _TELLING_TEXTS)])}"
        self._memory = memory
        self.meter.lessons = Lessons(**memory.note(self._note) or {"thinks": self.dialect.thinks})
        self._caller = Caller(self.dialect, self.meter, self.window, count, self.key)
        self._caller.unchecked |= memory.note("unchecked") or {}
        for rung, endings in (memory.note("attempts") or {}).items():
            self._caller.log[int(rung)] = Counter(endings)
        self._sender = Batches(self._caller, memory) if self.options.batch else Live(self._caller)
        self._used, self._remembered = False, self._gist()

    @property
    def appetite(self) -> int:  # type: ignore[override]
        return self._sender.appetite

    @property
    def cut(self) -> Cut | None:  # type: ignore[override]
        return self._caller.truncation.cut

    def needs(self, request: Request) -> int:
        return request.tokens + len(request.system) // 4 + FRAME + request.max_tokens

    def foresee(self, requests: Sequence[Request]) -> None:
        self._sender.foresee(requests)

    def submit(self, requests: Sequence[Request]) -> None:
        self._begin()
        self._sender.submit(requests)

    def ask_now(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        self._caller.unscored.update(requests)
        if not self.options.batch:
            yield from super().ask_now(requests)
            return
        self._begin()
        for request in requests:
            yield request, self._caller.call(request, shared=False)

    def _begin(self) -> None:
        if not self._used:
            self.dialect.require_key()
            self._used = True

    def collect(self) -> Iterable[tuple[Request, Reply]]:
        if self._gist() != self._remembered:  # so that a killed run too has learnt it
            self._remember()
        return self._sender.collect()

    def close(self) -> Iterable[tuple[Request, Reply]]:
        if self._used:
            try:
                yield from self._sender.close()
            finally:
                self._remember()
            self.dialect.disconnect()

    def account(self) -> dict[str, Any]:
        meter, lessons = self.meter, self.meter.lessons
        return {
            "attempts": {str(rung): dict(endings) for rung, endings in sorted(self._caller.log.items())},
            "rejected": lessons.rejected,
            "token_ratio": meter.ratio if lessons.our_tokens else None,
            "price": meter.price.source if meter.price else None,
            "possibly_billed_now": meter.doubtful if meter.price else None,
            "concurrency": [self._caller.throttle.lowest, self.options.concurrency],
        }

    def caveats(self) -> list[str]:
        lessons = self.meter.lessons
        found = []
        if self._has_unchecked():
            found.append(UNCHECKED)
        if not self.dialect.sends_temperature(lessons.rejected):
            found.append(SAMPLED)
        if SYSTEM in lessons.rejected:
            found.append("The model takes no system message, so that text was put at the start of the user message.")
        if 0 < lessons.output_limit < (self.options.thinking_tokens or 0):
            found.append(f"The model writes at most {lessons.output_limit:,} tokens, less than the room asked for.")
        if lessons.longest_overrun and lessons.replies:  # without counts, an overrun is only feared
            found.append("The server ignores the output limit, so its replies had more room than was asked for.")
        return found

    def _gist(self) -> tuple[Any, ...]:
        lessons = self.meter.lessons
        return lessons.rejected, self.meter.room, lessons.longest_overrun, lessons.replies > 0, self._has_unchecked()

    def _has_unchecked(self) -> bool:
        return any(endings["unchecked"] for endings in self._caller.log.copy().values())

    def _remember(self) -> None:
        with self._caller.lock:
            self._remembered = self._gist()
            self._memory.set_note(self._note, asdict(self.meter.lessons))
            self._memory.set_note("attempts", self._caller.log)
            self._memory.set_note("unchecked", dict(self._caller.unchecked))
