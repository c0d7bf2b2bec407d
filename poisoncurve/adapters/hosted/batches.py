"""Sends requests through a Batch API. What is submitted is noted in the store, so that a later run can collect it."""

import json
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from poisoncurve.adapters.base import Memory
from poisoncurve.adapters.hosted.caller import Caller, exhausted
from poisoncurve.adapters.hosted.dialect import Completion, Json
from poisoncurve.adapters.hosted.faults import FATAL, PASSING, Fault
from poisoncurve.adapters.hosted.order import Order
from poisoncurve.adapters.hosted.throttle import Patience
from poisoncurve.errors import RunError
from poisoncurve.records import EMPTY, Reply, Request

T = TypeVar("T")
FIRST_POLL, _LONGEST_POLL = 1.0, 60.0
_REHEARSAL_CHARACTERS = 3000
_ROUNDS = 3
"""Batches that a request may go into before it is left to the next run."""
_OPEN_REQUESTS, _OPEN_PASSAGES = 200_000, 20_000_000
"""Bound memory: an open request keeps 8 bytes for each passage of its haystack."""


class Batches:
    """The note `pending` has, by a label of ours, each batch's `id`, its time, and what each of its requests asked.

    It is written before the batch is created, so a batch whose id never arrived can be found again. Results wait in
    the note `unchecked` until a run asks for them.
    """

    def __init__(self, caller: Caller, memory: Memory) -> None:
        self.caller, self.dialect, self.meter = caller, caller.dialect, caller.meter
        self.memory, self.key = memory, caller.key
        self.pending: dict[str, Json] = memory.note("pending") or {}
        self.results = caller.unchecked
        self._asked: dict[str, Request] = {}
        self._passages = 0
        self._haystacks: Counter[str] = Counter()
        self._rounds: Counter[str] = Counter()
        self._failed: list[tuple[Request, Reply]] = []
        self._bytes = self.dialect.batch_bytes
        self._queue_full = self._started = False

    @property
    def appetite(self) -> int:
        return _OPEN_REQUESTS if self._passages < _OPEN_PASSAGES else 1

    def foresee(self, requests: Sequence[Request]) -> None:
        """Nothing to do: what is shared is seen when a batch is written."""

    def submit(self, requests: Sequence[Request]) -> None:
        if not self._started:
            self._started = True
            for batch in self.pending.values():
                for order in batch["orders"].values():
                    self.meter.commit(Order(*order).worst)
            if not (self.meter.lessons.replies or self.pending):
                self._rehearse(requests[0])
        for request in requests:
            self._asked[self.key(request)] = request
            self._hold_haystack(request, 1)

    def collect(self) -> Iterator[tuple[Request, Reply]]:
        pause = FIRST_POLL
        while not (ready := [key for key in self.results if key in self._asked]) and not self._failed:
            for label in list(self.pending):
                if self.pending[label]["id"] is None:
                    self._recover(label)
            self._send()
            if not [label for label in list(self.pending) if self._poll(label)] and not self._failed:
                time.sleep(pause)
                pause = min(1.5 * pause, _LONGEST_POLL)
        while self._failed:
            yield self._failed.pop()
        for key in ready:
            try:
                reply = self.caller.reply(self._asked[key], False)
            except Fault as fault:
                raise self._stop(fault) from None
            if reply:
                yield self._close(key), reply

    def close(self) -> tuple[()]:
        self.caller.throttle.halt()
        if self.pending:
            print("Submitted batches go on at the service. The same command collects them.", file=sys.stderr)
        return ()

    def _rehearse(self, request: Request) -> None:
        """One short live call, so that hours are not spent on parameters that the model rejects."""
        text = request.prefix[:_REHEARSAL_CHARACTERS]
        tokens = self.caller.billing.count(text + request.tail)
        sample = replace(request, head=text, haystack=EMPTY, tokens=tokens, instance=None)
        self.caller.unscored.add(sample)
        self.caller.call(sample, False)

    def _close(self, key: str) -> Request:
        request = self._asked.pop(key)
        self._hold_haystack(request, -1)
        return request

    def _hold_haystack(self, request: Request, change: int) -> None:
        before = self._haystacks[request.haystack.id]
        self._haystacks[request.haystack.id] += change
        self._passages += len(request.haystack) * (bool(before + change) - bool(before))

    def _send(self) -> None:
        """Submits all that is asked and not yet out, as far as the cap and the service's queue allow."""
        out = {key for batch in self.pending.values() for key in batch["orders"]}
        waiting = {key: request for key, request in self._asked.items() if key not in out and key not in self.results}
        if waiting:  # a batch cannot be stopped halfway, so the estimate is checked before
            submitted = sum(Order(*one).likely for batch in self.pending.values() for one in batch["orders"].values())
            coming = sum(self.caller.billing.likely(request, True) for request in waiting.values())
            self.meter.keep_to_estimate(submitted + coming)
        groups: dict[Any, list[str]] = {}
        for key, request in waiting.items():
            groups.setdefault(request.prefix_id, []).append(key)
        queue = [(key, len(keys) > 1) for keys in groups.values() for key in keys][::-1]
        while queue and not self._queue_full and self._send_one(queue):
            pass

    def _send_one(self, queue: list[tuple[str, bool]]) -> bool:
        """Fills one batch from the end of the queue. Says whether to go on."""
        label, size = uuid.uuid4().hex[:12], 0
        orders: dict[str, Any] = {}
        with tempfile.TemporaryDirectory() as folder:
            lines = Path(folder, "requests.jsonl")
            with lines.open("wb") as file:
                while queue and len(orders) < self.dialect.batch_requests:
                    key, shared = queue[-1]
                    body, order = self.caller.order(self._asked[key], shared, True)
                    line = json.dumps(self.dialect.batch_line(f"{key}-{label}", body)).encode() + b"\n"
                    if (orders and size + len(line) > self._bytes) or not self.meter.hold(order.worst, wait=False):
                        break
                    size += file.write(line)
                    orders[queue.pop()[0]] = order
            if orders:
                self.pending[label] = {"id": None, "at": time.time(), "bytes": size, "orders": orders}
                self._save()
                self._start(label, lines)
        return bool(orders)

    def _start(self, label: str, lines: Path) -> None:
        batch, unsure = self.pending[label], False

        def start() -> str:  # creating is not idempotent: an attempt that failed may yet have made the batch
            nonlocal unsure
            found = self._find(label) if unsure else None
            unsure = True
            return found or self.dialect.start_batch(lines, label)

        try:
            batch["id"] = self._patiently(start)
        except Fault as fault:
            if fault.kind not in PASSING:
                self._withdraw(label)
                if label in self.dialect.uploads:
                    self._delete([self.dialect.uploads[label]])
            if fault.kind == "too long":
                return self._shrink(batch, fault)
            raise self._stop(fault) from None
        self._save()
        print(f"Submitted the batch {batch['id']}, of {len(batch['orders']):,} requests.", file=sys.stderr)
        return None

    def _find(self, label: str) -> str | None:
        batch = self.pending[label]
        known = self.memory.note("batch ids") or []
        return self.dialect.find_batch(label, len(batch["orders"]), batch["at"], known)

    def _recover(self, label: str) -> None:
        try:
            self.pending[label]["id"] = self._patiently(lambda: self._find(label))
        except Fault as fault:
            raise self._stop(fault) from None
        self._save() if self.pending[label]["id"] else self._withdraw(label)

    def _poll(self, label: str) -> bool:
        """Takes a batch's results if it has ended, and says whether it has."""
        batch = self.pending[label]
        try:
            state = self._patiently(lambda: self.dialect.batch_state(batch["id"]))
            if not state.ended:
                if batch.pop("missed", None):
                    self._save()
                return False
            rows = self._patiently(lambda: dict(self.dialect.batch_results(state.handle)))
        except Fault as fault:
            if fault.kind != "unknown model":
                raise self._stop(fault) from None
            return self._miss(label)
        if state.fault:
            self._withdraw(label)
            self._delete(state.files)
            if state.fault.kind != "queue full":
                raise self._stop(state.fault)
            self._queue_full = bool(self.pending)
            if not self.pending:
                self._shrink(batch, state.fault)
            return True
        self._queue_full, faults = False, []
        for key, fields in batch["orders"].items():
            order = Order(*fields)
            result = self._read(rows.get(f"{key}-{label}", Fault("not run", "The batch has no result for it.")))
            request = self._asked.get(key)
            if request and isinstance(result, Fault):
                result.discount_echo(request)
            self.caller.billing.settle(request, order, result)
            result = exhausted(result)
            if isinstance(result, Completion):
                self.results[key] = result, order
            else:
                faults.append((key, order, result))
        self.memory.set_note("unchecked", self.results)
        del self.pending[label]
        self._save()
        self._delete(state.files)
        for failure in faults:
            self._fail(*failure)
        return True

    def _delete(self, files: Sequence[str]) -> None:
        """Takes prompts and replies off the service, once the folder needs nothing more of them."""
        for file in files:
            try:
                self._patiently(partial(self.dialect.delete_file, file))
            except Fault as fault:
                print(
                    f"The file {file} could not be deleted ({fault.kind}). Delete it at the service.", file=sys.stderr
                )

    def _miss(self, label: str) -> bool:
        """A batch is hidden from another project's key, so a paid one is given up only when a second run misses it."""
        batch = self.pending[label]
        if batch.get("missed"):
            self._withdraw(label)
            return True
        batch["missed"] = True
        self._save()
        raise RunError(
            f"The service does not know the batch {batch['id']}. Run again with the key that submitted it. "
            "If the batch is missing then too, its requests are sent anew."
        )

    def _read(self, result: Json | Fault) -> Completion | Fault:
        try:
            return result if isinstance(result, Fault) else self.dialect.understand([result], False)
        except Fault as fault:
            return fault

    def _fail(self, key: str, order: Order, fault: Fault) -> None:
        """Leaves the request to go into another batch, or gives it up."""
        if key not in self._asked:
            return
        learnt = self.caller.adjuster.learns(self._asked[key], order, fault)
        self.caller.record(self._asked[key].tokens, "adjusted" if learnt else fault.kind)
        if learnt:
            return
        self._rounds[key] += 1
        if fault.kind not in PASSING or self._rounds[key] >= _ROUNDS:
            reply = self.caller.failure(fault, counted=False)
            self._failed.append((self._close(key), reply))

    def _shrink(self, batch: Json, fault: Fault) -> None:
        if len(batch["orders"]) > 1:
            self._bytes = min(self._bytes, batch["bytes"] // 2)
            return
        for key in batch["orders"].keys() & self._asked.keys():
            self._failed.append((self._close(key), self.caller.failure(fault, counted=False)))

    def _withdraw(self, label: str) -> None:
        """Forgets a batch that the service will not bill."""
        for order in self.pending.pop(label)["orders"].values():
            self.meter.settle(Order(*order).worst)
        self._save()

    def _save(self) -> None:
        ids = {batch["id"] for batch in self.pending.values() if batch["id"]}
        self.memory.set_note("batch ids", sorted(ids.union(self.memory.note("batch ids") or ())))
        self.memory.set_note("pending", self.pending)

    def _patiently(self, step: Callable[[], T]) -> T:
        patience = Patience(self.caller.throttle, self.caller.options.retries)
        while True:
            try:
                with self.dialect.faults():
                    return step()
            except Fault as fault:
                if not patience.waits_out(fault):
                    raise
            except (AttributeError, LookupError, TypeError, ValueError):  # the SDKs pass on any body under a 200
                raise Fault("rejected", "Its reply has an unknown form.") from None

    def _stop(self, fault: Fault) -> RunError:
        endpoint = self.dialect.endpoint
        if fault.kind == "unknown model":
            return RunError(f"{endpoint.url} has no Batch API for this model: {endpoint.quote(fault.message)}")
        if fault.kind in (*FATAL, "unreachable"):
            return self.caller.fatal(fault)
        return RunError(f"The Batch API failed ({fault.kind}): {endpoint.quote(fault.message)} Run again to continue.")
