"""What the service does with a call, in either protocol: read it, count it, answer it and bill it."""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WRITE, READ, BATCH = 1.25, 0.1, 0.5
SHORTEST_CACHED = {"openai": 1024, "anthropic": 512}
CACHE_SECONDS = {"openai": 1800, "anthropic": 300}


class Call(NamedTuple):
    """`parts` are the blocks of the user message, and `marked` says that the first ends a prefix to cache."""

    api: str
    settings: dict[str, Any]
    system: str
    parts: list[str]
    marked: bool
    batch: bool

    @staticmethod
    def read(api: str, body: dict[str, Any], batch: bool = False) -> "Call":
        *earlier, user = body["messages"]
        blocks = [{"text": user["content"]}] if isinstance(user["content"], str) else user["content"]
        marked = "cache_control" in blocks[0] or "prompt_cache_breakpoint" in blocks[0]
        system = body.get("system") or (earlier[0]["content"] if earlier else "")
        settings = {name: value for name, value in body.items() if name not in ("messages", "system")}
        return Call(api, settings, system, [block["text"] for block in blocks], marked, batch)

    @property
    def prompt(self) -> str:
        return "".join(self.parts)

    @property
    def limit(self) -> int:
        return self.settings.get("max_completion_tokens") or self.settings.get("max_tokens") or 1 << 20


class Answer(NamedTuple):
    text: str
    ending: str
    fresh: int
    read: int
    written: int
    output: int
    thinking: int


def look_up(prompt: str) -> str:
    """The right answer to a needle question."""
    asked = re.search(r"Question: What is (the .+?)\?", prompt[-400:])
    start = prompt.find(stated := f"T{asked[1][1:]} is ") if asked else -1
    return prompt[start + len(stated) :][:20].partition(".")[0] if start >= 0 else "I do not know."


@dataclass
class Service:
    """Its settings can be changed while it runs."""

    count: Callable[[str], int] = lambda text: len(text) // 4
    answer: Callable[[str], str] = look_up
    fault: Callable[[Call], str | tuple[Any, ...] | None] = lambda call: None
    """Names the fault that a call meets, as `wire.respond` knows them, or gives the fields of the response."""
    model: str = "stand-in"
    provider: str | None = None
    """What replies name as their origin."""
    price: tuple[float, float] = (2.0, 10.0)
    rejects: tuple[str, ...] = ()
    thinking: int = 0
    cut: Callable[[int], int] = lambda tokens: tokens
    """How many of a prompt's tokens are silently kept."""
    shown: Callable[[str], str] = lambda prompt: prompt
    """What the model is shown of a prompt. The usage counts that much, unless `counts_unshown`."""
    counts_unshown: bool = False
    window: int | None = None
    """A call whose prompt and output limit exceed it is refused."""
    obeys_limit: bool = False
    """Whether a long answer is cut off at the output limit. Thinking always is."""
    reports_usage: Callable[[Call], bool] = lambda call: True
    writes_all: bool = False
    """Takes no notice of cache options, as a proxy may."""
    delay: float = 0.0
    capacity: int = 1 << 20
    """Calls beyond this many at once are throttled."""
    retry_after: float = 0.001
    key: str | None = None
    keeps_calls: bool = True
    batch_bytes: int = 200_000_000
    batches_end: bool = True
    batch_expires_after: int | None = None
    batch_fault: Callable[[str], str | None] = lambda step: None
    """Gets `create`, `created` (before the new batch's id is sent), `queue`, `poll`, `results` or `delete`."""

    url: str = ""
    calls: list[Call] = field(default_factory=list)
    bill: float = 0.0
    answered: int = 0
    busy: int = 0
    most_busy: int = 0
    headers: list[dict[str, str]] = field(default_factory=list)
    """Of every HTTP request, with its path under `:path`."""
    results_url: str = ""
    """Where a batch's results are said to be, if not at `url`."""
    keys: set[str] = field(default_factory=set)
    files: dict[str, bytes] = field(default_factory=dict)
    batches: dict[str, dict[str, Any]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    _cache: dict[int, float] = field(default_factory=dict)

    def work(self, call: Call) -> Answer:
        """Answers and bills a call. A prefix can be read from the cache only once the call that wrote it is over."""
        first = self.count(call.system) + self.count(call.parts[0]) + 7
        total = first + sum(map(self.count, call.parts[1:]))
        shown = self.shown(call.prompt)
        if len(shown) < len(call.prompt) and not self.counts_unshown:
            first = total = self.count(call.system) + self.count(shown) + 7
        kept, prefix = self.cut(total), hash((call.api, call.system, call.parts[0]))
        # Unless told otherwise, OpenAI writes the whole of every prompt.
        explicit = call.settings.get("prompt_cache_options", {}).get("mode") == "explicit"
        implicit = call.api == "openai" and (self.writes_all or not explicit)
        cached = first if call.marked and first >= SHORTEST_CACHED[call.api] and kept == total else 0
        read = cached if self._cache.get(prefix, 0) > time.monotonic() else 0
        written = (kept if implicit and kept >= SHORTEST_CACHED[call.api] else cached) - read
        if self.delay and not call.batch:
            time.sleep(self.delay)
        thinking = min(self.thinking, call.limit)
        text, ending = self._write(self.answer(shown) if kept == total else "0000", call.limit - thinking)
        output = thinking + self.count(text)
        answer = Answer(text, ending, kept - read - written, read, written, output, thinking)
        dollars = (answer.fresh + READ * read + WRITE * written) * self.price[0] + output * self.price[1]
        with self.lock:
            self.bill += dollars / 1e6 * (BATCH if call.batch else 1)
            self.answered += 1
            if cached:
                self._cache[prefix] = time.monotonic() + CACHE_SECONDS[call.api]
        return answer

    def _write(self, text: str, tokens: int) -> tuple[str, str]:
        """As much of `text` as is written in so many tokens, and why it ends."""
        if not tokens:
            return "", "length"
        if self.obeys_limit and self.count(text) > tokens:
            return text[: len(text) * tokens // self.count(text)], "length"
        return text, "stop"
