"""Sends requests on worker threads, in the order that lets a prompt cache work."""

import itertools
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from poisoncurve.adapters.hosted.caller import Caller
from poisoncurve.adapters.hosted.throttle import Halted
from poisoncurve.records import Reply, Request

CACHE_SECONDS = 240.0
"""A little under the shortest life of a cached prefix, five minutes."""
_WORTH_WAITING_TOKENS = 256
_FOLLOWER, _LEADER = 0, 1
_NOTICE_SECONDS = 2


class Live:
    """The first request on a haystack goes alone. The rest wait until it is back, and then go before any new one."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self._ready: queue.PriorityQueue[tuple[int, int, Request | None, bool]] = queue.PriorityQueue()
        self._done: queue.SimpleQueue[tuple[Request, Reply | Exception]] = queue.SimpleQueue()
        self._workers: list[threading.Thread] = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._held: dict[Hashable, list[Request]] = {}
        self._warm: dict[Hashable, float] = {}
        self._foreseen: Counter[Hashable] = Counter()
        self._open = 0
        self._unstored = threading.Semaphore(caller.options.concurrency)
        """Held from the start of a call until its reply is stored, so a full disk wastes only the calls in flight."""

    @property
    def appetite(self) -> int:
        """Few enough that, when throttled, a haystack's questions are still asked within the cache's life."""
        return 3 * int(self.caller.throttle.limit)

    def foresee(self, requests: Sequence[Request]) -> None:
        self._foreseen = Counter(request.prefix_id for request in requests)

    def submit(self, requests: Sequence[Request]) -> None:
        sizes, now = Counter(request.prefix_id for request in requests), time.monotonic()
        with self._lock:
            for request in requests:
                prefix = request.prefix_id
                if prefix in self._held:
                    self._held[prefix].append(request)
                elif prefix in self._warm and now - self._warm[prefix] < CACHE_SECONDS:
                    self._queue(_FOLLOWER, request, True)
                elif max(sizes[prefix], self._foreseen[prefix]) > 1 and request.tokens >= _WORTH_WAITING_TOKENS:
                    self._held[prefix] = []
                    self._queue(_LEADER, request, True)
                else:
                    self._queue(_LEADER, request, False)
        self._open += len(requests)
        while len(self._workers) < min(self._open, self.caller.options.concurrency):
            self._workers.append(threading.Thread(target=self._work, daemon=True))
            self._workers[-1].start()

    def collect(self) -> Iterator[tuple[Request, Reply]]:
        while True:
            try:
                request, result = self._done.get(timeout=1)
            except queue.Empty:
                self._release_overdue()
                continue
            self._open -= 1
            if isinstance(result, Exception):
                raise result
            yield request, result
            self._unstored.release()
            if self._done.empty():
                return

    def close(self) -> Iterator[tuple[Request, Reply]]:
        self.caller.throttle.halt()
        for _ in self._workers:
            self._queue(_FOLLOWER - 1, None, False)
            self._unstored.release()
        notice = time.monotonic() + _NOTICE_SECONDS
        while (busy := [worker for worker in self._workers if worker.is_alive()]) or not self._done.empty():
            while not self._done.empty():
                request, result = self._done.get()
                if isinstance(result, Reply):
                    yield request, result
            if busy:
                busy[0].join(0.1)
                if notice and time.monotonic() > notice:
                    print("Waiting for the calls that are out, to store them. Ctrl-C drops them.", file=sys.stderr)
                    notice = 0

    def _queue(self, rank: int, request: Request | None, shared: bool) -> None:
        self._ready.put((rank, next(self._numbers), request, shared))

    def _work(self) -> None:
        while True:
            self._unstored.acquire()
            _, _, request, shared = self._ready.get()
            if request is None:
                return
            try:
                reply = self.caller.call(request, shared)
            except Halted:
                return
            except Exception as error:  # raised again on the runner's thread
                self.caller.throttle.halt()
                self._done.put((request, error))
                return
            if shared and reply.stop == "error":
                self._promote(request.prefix_id)
            elif shared:
                self._release(request.prefix_id)
            self._done.put((request, reply))

    def _promote(self, prefix: Hashable) -> None:
        """Nothing was cached, so the next request goes alone in its turn."""
        with self._lock:
            if self._held.get(prefix):
                self._queue(_LEADER, self._held[prefix].pop(0), True)
            else:
                self._held.pop(prefix, None)

    def _release(self, prefix: Hashable) -> None:
        with self._lock:
            self._warm.pop(prefix, None)
            self._warm[prefix] = now = time.monotonic()
            while now - self._warm[oldest := next(iter(self._warm))] > CACHE_SECONDS:
                del self._warm[oldest]
            for request in self._held.pop(prefix, ()):
                self._queue(_FOLLOWER, request, True)

    def _release_overdue(self) -> None:
        """A model that thinks for minutes has long read its prompt, and the cached copy would expire meanwhile."""
        for request, sent in self.caller.sending.copy().items():
            if request.prefix_id in self._held and time.monotonic() - sent > CACHE_SECONDS:
                self._release(request.prefix_id)
