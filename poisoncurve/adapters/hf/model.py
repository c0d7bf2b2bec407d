"""The local adapter: sorts requests into batches that fit in memory."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from poisoncurve.adapters.base import Model
from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.adapters.hf.engine import Engine, Job, Row, shared_length
from poisoncurve.adapters.hf.loading import Checkpoint, LocalOptions
from poisoncurve.errors import brief
from poisoncurve.records import Reply, Request, Usage
from poisoncurve.settings import validate

MAX_JOBS = 64
_RETRY_TOKENS = 512
"""A small model that rambles would take minutes to fill the room that a served model gets."""
_HOST_CACHE_BYTES = 1 << 30
_PLAIN_BATCH_TOKENS = 8192
_PADDING_ALLOWED = 1.5
_OUT_OF_MEMORY = (
    "out of memory",
    "allocate memory",
    "not enough memory",
    "bad_alloc",
    "alloc_failed",
    "invalid buffer size",
)
"""How the allocators of CPUs, CUDA, cuBLAS and MPS say it."""


class LocalModel(Model):
    free = True
    may_say_nothing = True
    appetite = 2 * MAX_JOBS

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.options = validate(LocalOptions, options, "model setting")
        self.checkpoint = Checkpoint(name, self.options)
        self.chat = Chat(self.checkpoint.tokenizer, self.options.thinking)
        decoding = self.options.model_dump(include={"temperature", "thinking", "rope", "config"})
        variant = {"weights": self.checkpoint.weights, "dtype": str(self.checkpoint.dtype).removeprefix("torch.")}
        super().__init__(f"hf/{name}", variant | decoding, self.options.window or self.checkpoint.window)
        self._too_many_slots = math.inf
        self.retry_tokens = self.options.retry_tokens
        if not self.options.thinking:
            self.usual_retry_tokens = _RETRY_TOKENS

    @cached_property
    def engine(self) -> Engine:
        network = self.checkpoint.network
        declared = network.generation_config.eos_token_id
        stops = {*(declared if isinstance(declared, list) else [declared]), self.chat.tokenizer.eos_token_id} - {None}
        return Engine(network, stops, self.chat.ends_line, self.options.temperature)

    @cached_property
    def batch_tokens(self) -> int:
        """The most cache slots in a batch. It halves whenever memory runs out."""
        if self.options.batch_tokens or not self.engine.packs:
            return self.options.batch_tokens or _PLAIN_BATCH_TOKENS
        device = self.checkpoint.network.device
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _HOST_CACHE_BYTES
        return room // self.engine.slot_bytes

    def needs(self, request: Request) -> int:
        return len(self.chat.encode([request.messages])[0]) + request.max_tokens

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        return ((request, reply) for request, reply, _ in self.decode(requests))

    def close(self) -> Iterable[tuple[Request, Reply]]:
        self._too_many_slots = math.inf  # the next run may find more memory free
        return super().close()

    def decode(
        self, requests: Sequence[Request], watch: bool = False, replay: Mapping[Request, str] | None = None
    ) -> Iterator[tuple[Request, Reply, Job | None]]:
        """Replies with their jobs. `watch` gives each job a trace, and `replay` has replies to go through again."""
        groups: dict[Any, list[Request]] = defaultdict(list)
        for request in requests:
            self.checkpoint.refuse_taught(request.instance)
            groups[request.prefix_id].append(request)
        asked: dict[Job, Request] = {}
        rows: list[Row] = []
        for group in groups.values():
            jobs = []
            for request, ids in zip(group, self.chat.encode([request.messages for request in group]), strict=True):
                if self.window and len(ids) + request.max_tokens > self.window:
                    detail = f"{len(ids):,} + {request.max_tokens:,} tokens exceed the window of {self.window:,}"
                    yield request, Reply("", "too_long", detail=detail), None
                else:
                    jobs.append(Job(array("i", ids), request.max_tokens, seed=int(self.key(request)[:15], 16)))
                    asked[jobs[-1]] = request
                    if replay:
                        jobs[-1].script = self.chat.reply_ids(replay[request]) or [min(self.engine.stops, default=0)]
            width = MAX_JOBS if self.engine.packs else 1
            rows += [jobs[start : start + width] for start in range(0, len(jobs), width)]
        for job, reply in self._run(sorted(rows, key=_slots), watch):
            yield asked[job], reply, job

    def _run(self, rows: list[Row], watch: bool) -> Iterator[tuple[Job, Reply]]:
        while rows:
            count = self._fitting(rows)
            batch, rows = rows[:count], rows[count:]
            hopeless = [job for row in batch for job in row if _slots([job]) >= self._too_many_slots]
            for job in hopeless:
                detail = f"Out of memory on {self._too_many_slots:,} tokens, and this prompt needs {_slots([job]):,}."
                yield job, Reply("", "error", detail=detail)
            batch = _without(batch, set(hopeless))
            if not batch:
                continue
            cached = {job: shared_length(row) for row in batch for job in row[1:]}
            finished = set()
            try:
                for job in self.engine.run(batch, watch):
                    finished.add(job)
                    yield job, self._reply(job, cached.get(job, 0))
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                cause = brief(error)
            torch.cuda.empty_cache()
            left = _without(batch, finished)
            if len(batch) > 1:
                self.batch_tokens = len(batch) * _slots(batch[-1]) // 2
                rows = left + rows
            elif len(batch[0]) > 1:
                self.batch_tokens = min(self.batch_tokens, _slots(left[0]))
                rows = _split(left[0]) + rows
            else:
                job = batch[0][0]
                self._too_many_slots = _slots([job])
                yield job, Reply("", "error", detail=f"Out of memory on one prompt of {len(job.ids):,} tokens: {cause}")

    def _fitting(self, rows: list[Row]) -> int:
        """How many of the leading rows make the next batch."""
        count, jobs, shortest, longest = 1, len(rows[0]), _slots(rows[0]), _slots(rows[0])
        while self.engine.batches and count < len(rows):
            jobs, longest = jobs + len(rows[count]), max(longest, _slots(rows[count]))
            if (
                jobs > MAX_JOBS
                or (count + 1) * longest > self.batch_tokens
                or longest > _PADDING_ALLOWED * shortest + 256
            ):
                break
            count += 1
        return count

    def _reply(self, job: Job, cached: int) -> Reply:
        usage = Usage(input=len(job.ids) - cached, cache_read=cached, output=len(job.output))
        return Reply(self.chat.text(job.output), "stop" if job.ended else "length", usage, cost=0.0)


def is_out_of_memory(error: Exception) -> bool:
    """Whether a smaller job could avoid `error`. An illegal memory access on a GPU is not of that kind."""
    said = str(error).lower()
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(words in said for words in _OUT_OF_MEMORY)


def _without(rows: list[Row], jobs: set[Job]) -> list[Row]:
    remaining = ([job for job in row if job not in jobs] for row in rows)
    return [row for row in remaining if row]


def _split(row: Row) -> list[Row]:
    """The smallest job alone, then the rest in halves. If that one cannot fit, the others need not be tried."""
    smallest, *rest = sorted(row, key=lambda job: _slots([job]))
    half = len(rest) // 2
    return [part for part in ([smallest], rest[:half], rest[half:]) if part]


def _slots(row: Row) -> int:
    """The cache that a row needs."""
    return sum(len(job.ids) + job.limit for job in row) - (len(row) - 1) * shared_length(row)
