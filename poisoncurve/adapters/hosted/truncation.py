"""Keeps a reply from being scored if the server cut its prompt short and answered anyway."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from poisoncurve.adapters.base import Cut
from poisoncurve.adapters.hosted import quizzes
from poisoncurve.adapters.hosted.counts import FEW_WORDS, LONG_TOKENS, CountCheck
from poisoncurve.adapters.hosted.dialect import Completion
from poisoncurve.adapters.hosted.faults import Fault
from poisoncurve.adapters.hosted.limits import RETRY_TOKENS
from poisoncurve.adapters.hosted.meter import Meter, prompt_tokens
from poisoncurve.adapters.hosted.reading import SAME_LENGTH, ReadingCheck
from poisoncurve.records import Reply, Request

_NEVER_CUT_TOKENS = 500
_PATIENCE = 5
"""Requests of which no quiz can be made, before their length is given up."""
_RAISE_THE_WINDOW = (
    "Raise its window (OLLAMA_CONTEXT_LENGTH or num_ctx on Ollama, -c on llama-server, --max-model-len on vLLM), "
    "or state -M window."
)
_CUT_BY_COUNT = (
    "The server cuts long prompts: it read {theirs:,} tokens of a prompt of {ours:,}. "
    f"{_RAISE_THE_WINDOW} If it only miscounts, -M check_counts=false."
)
_CUT_BY_READING = (
    "The server seems to cut long prompts: what the model finds anywhere in a short one, it misses in part or all "
    f"of one of {{ours:,}} tokens. {_RAISE_THE_WINDOW} A stated window also vouches that the fault is the model's."
)
_CANNOT_TELL = (
    "Unchecked: the server gives no token counts, and the model could not show that a prompt of {ours:,} tokens "
    "reaches it whole. Vouch for the server with -M window=TOKENS, or with -M check_counts=false."
)

Probe = Callable[[Request, bool], Completion | None]
"""Sends a request that is no trial, marked for the cache or not. Gives None if it is refused as too long."""
Verdict = Reply | Literal["answered", "unchecked"]
"""The failure that stands for a reply, or else whether the reply was checked."""


class TruncationCheck:
    """Safe to use from many threads. One probe settles a doubt for all the calls that are out, so they wait for it."""

    def __init__(self, meter: Meter, trusted: bool, probe: Probe) -> None:
        """A `trusted` service is documented to refuse what does not fit."""
        self.meter = meter
        self.probe = probe
        self.counts = CountCheck(meter.lessons, trusted)
        self.reading = ReadingCheck(meter.lessons, self._ask)
        self.cut: Cut | None = None
        self._vouched = trusted or meter.options.window is not None
        self._barred: tuple[float, Reply | None] = math.inf, None
        """The length from which prompts are not sent in this run, and the failure that says why."""
        self._unquizzed = 0
        self._missed_the_start = False
        self._lock = threading.Lock()

    def bar(self, request: Request) -> Reply | None:
        """The failure for a request of a length that is known not to be scored."""
        length, failure = self._barred
        return failure if request.tokens >= length else None

    def verdict(self, request: Request, ours: int, done: Completion, limit: int, shared: bool) -> Verdict:
        """Checks the completion of a request that has `ours` tokens, and was sent with the output limit `limit`."""
        theirs = prompt_tokens(done.usage)
        if not self.meter.options.check_counts:
            if theirs:
                self.counts.learn(ours, theirs)
            return "unchecked"
        with self._lock:
            failure = self.bar(request)
            if failure:
                return failure
            if theirs:
                return self._with_count(request, ours, done, limit, shared)
            return self._without_count(request, done)

    def _with_count(self, request: Request, ours: int, done: Completion, limit: int, shared: bool) -> Verdict:
        theirs = prompt_tokens(done.usage)
        missed = self._is_miss(request, done)
        self._missed_the_start = False
        if not self.counts.whole(ours, theirs, limit, missed, lambda words: self._recount(request, words, shared)):
            advice = _CUT_BY_COUNT.format(theirs=theirs, ours=request.tokens)
            return self._fail(request, request.tokens, Reply("", "truncated", detail=advice))
        if self._vouched or self.counts.refuses or ours <= LONG_TOKENS or request.purpose == "follow-up":
            return "answered"
        # A gateway may count the prompt that it was sent, and not what the model was shown.
        if missed:
            cut = self.reading.explains_miss(request)
        else:
            cut = self._missed_the_start and self.reading.shows_cut(request)
        return self._cut_by_reading(request) if cut else "answered"

    def _without_count(self, request: Request, done: Completion) -> Verdict:
        if request.tokens <= _NEVER_CUT_TOKENS or request.purpose == "follow-up" or not done.text:
            return "answered"
        if self._vouched:
            return "unchecked"
        finding = self.reading.prove_whole(request)
        if finding == "whole":
            cut_elsewhere = self._is_miss(request, done) and self.reading.explains_miss(request)
            return self._cut_by_reading(request) if cut_elsewhere else "answered"
        if finding == "cut":
            return self._cut_by_reading(request)
        failure = Reply("", "error", detail=_CANNOT_TELL.format(ours=request.tokens))
        if finding == "no quiz":
            self._unquizzed += 1
            if self._unquizzed < _PATIENCE:
                return failure
        return self._fail(request, request.tokens / SAME_LENGTH, failure)

    @staticmethod
    def _is_miss(request: Request, done: Completion) -> bool:
        return done.stop == "stop" and not quizzes.has_answer(request, done.text)

    def _cut_by_reading(self, request: Request) -> Reply:
        advice = _CUT_BY_READING.format(ours=request.tokens)
        return self._fail(request, request.tokens / SAME_LENGTH, Reply("", "truncated", detail=advice))

    def _fail(self, request: Request, length: float, failure: Reply) -> Reply:
        """Bars prompts from `length` on. A retry bars nothing, as it may be cut for its high output limit alone."""
        if request.purpose != "retry":
            self._barred = length, failure
            if failure.stop == "truncated":
                self.cut = Cut(length, failure)
        return failure

    def _recount(self, request: Request, words: int, shared: bool) -> int | None:
        """The server's count with `words` added. Unless that forgoes a paid cache, the evidence goes to the start."""
        keeps_cache = shared and not self.meter.free
        moves = words > FEW_WORDS and not keeps_cache and quizzes.can_move_evidence(request)
        base = quizzes.moved(request, quizzes.START) if moves else request
        longer = replace(base, tail=" okay" * words + base.tail, tokens=base.tokens + words)
        done = self.probe(longer, shared and not moves)
        if done is None:
            return None
        if done.usage is None:
            raise Fault("server error", "The server gave no token count for a check.")
        if moves:
            self._missed_the_start = self._is_miss(request, done)
        return prompt_tokens(done.usage)

    def _ask(self, request: Request) -> str:
        done = self.probe(request, False)
        retry_tokens = self.meter.options.retry_tokens
        wordy = done and done.stop == "length" and request.purpose != "retry" and request.tokens > _NEVER_CUT_TOKENS
        if wordy and retry_tokens != 0:  # a model that is wordy at length must not seem blind
            done = self.probe(replace(request, max_tokens=retry_tokens or RETRY_TOKENS, purpose="retry"), False)
        if done is None:
            raise Fault("too long", "A check of the prompt's length was refused as too long.")
        return done.text
