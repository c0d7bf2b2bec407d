"""A local model spread over a Ray cluster: one replica for each worker, and each haystack on one of them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poisoncurve.adapters.base import Model
from poisoncurve.errors import InputError, RunError, brief, require
from poisoncurve.records import Haystack, Layout, Pool, Reply, Request

_RETRIES = 3
_BATCH_TOKENS = 16_000
_BATCH_REQUESTS = 64
_REPLICAS: dict[str, Model] = {}


def spread(model: Model, address: str) -> Model:
    """`model`, run by the cluster at `address`. `auto` is the cluster that this machine is part of."""
    if not model.name.startswith("hf/"):
        raise InputError(f"--ray spreads a local model (hf/...), not {model.name}. For a server, raise --concurrency.")
    require("ray", "ray")
    return ClusterModel(model, address)


class ClusterModel(Model):
    """Batches are Ray tasks: Ray places them, and runs one again if its worker dies. Replies return to the driver."""

    free = True
    may_say_nothing = True

    def __init__(self, local: Any, address: str) -> None:
        super().__init__(local.name, local.variant, local.window)
        self.given, self._local, self._address = local.given, local, address
        self.retry_tokens, self.usual_retry_tokens = local.retry_tokens, local.usual_retry_tokens
        self._open: dict[Any, list[Request]] = {}
        self._task: Any = None
        self._connected_here = False

    def needs(self, request: Request) -> int:
        return self._local.needs(request)

    def submit(self, requests: Sequence[Request]) -> None:
        for request in requests:  # the workers get prompts without their instances, and cannot tell
            self._local.checkpoint.refuse_taught(request.instance)
        super().submit(requests)

    def collect(self) -> Iterator[tuple[Request, Reply]]:
        import ray

        self._task = self._task or self._connect()
        requests, self._waiting = self._waiting, []
        # The driver's number format is sent along, so that every replica gives what one process would.
        options = {**self.given, "dtype": self.variant["dtype"]}
        for batch in _batches(requests):
            self._open[self._task.remote(self.name, options, self.variant, _detached(batch))] = batch
        (done,), _ = ray.wait(list(self._open))
        batch = self._open.pop(done)
        try:
            yield from zip(batch, ray.get(done), strict=True)
        except ray.exceptions.RayTaskError as error:
            raise RunError(f"A Ray worker could not run {self.name}: {brief(error.cause)}") from None
        except ray.exceptions.RayError as error:
            yield from ((request, Reply("", "error", detail=f"Ray gave up: {brief(error)}")) for request in batch)

    def close(self) -> tuple[()]:
        if self._task:
            import ray

            for reference in self._open:
                ray.cancel(reference)
            if self._connected_here:
                ray.shutdown()
        self._open, self._waiting, self._task = {}, [], None
        return ()

    def _connect(self) -> Any:
        import ray

        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._connected_here = not ray.is_initialized()
        try:
            ray.init(self._address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise RunError(
                f"Could not join a Ray cluster at {self._address}; check it with `ray status`. {brief(error)}"
            ) from None
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        # A worker is a GPU, or all of a node's GPUs for a sharded model, or else a node's CPUs.
        kind = "GPU" if self._local.options.device != "cpu" and any(node.get("GPU") for node in nodes) else "CPU"
        if not (sizes := [node[kind] for node in nodes if node.get(kind)]):
            raise RunError(f"The Ray cluster at {self._address} has no node with a CPU to work on.")
        each = 1 if kind == "GPU" and self._local.options.device != "auto" else min(sizes)
        self.appetite = 2 * _BATCH_REQUESTS * int(sum(size // each for size in sizes))
        # max_calls=0 keeps a worker, and its replica, from one task to the next.
        return ray.remote(**{f"num_{kind.lower()}s": each}, max_retries=_RETRIES, max_calls=0)(_complete)


def _complete(name: str, options: Mapping[str, Any], variant: Mapping[str, Any], batch: list[Request]) -> list[Reply]:
    from poisoncurve.adapters.hf import open_local

    # A program that stays connected keeps its workers, and may go on to another model or other settings.
    if (key := repr((name, options, variant))) not in _REPLICAS:
        _REPLICAS.clear()
        _REPLICAS[key] = open_local(name.removeprefix("hf/"), options)
    if _REPLICAS[key].variant != variant:
        raise InputError("its weights are not those on the driver.")
    replies = dict(_REPLICAS[key].complete(batch))
    return [replies[request] for request in batch]


def _batches(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Whole haystacks, gathered until they are worth a task."""
    groups: dict[Any, list[Request]] = defaultdict(list)
    for request in requests:
        groups[request.prefix_id].append(request)
    batch: list[Request] = []
    tokens = 0
    for group in groups.values():
        batch, tokens = batch + group, tokens + group[0].tokens
        if tokens >= _BATCH_TOKENS or len(batch) >= _BATCH_REQUESTS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _detached(batch: list[Request]) -> list[Request]:
    """The same prompts with each haystack as one text, so that the pools behind them stay on the driver."""
    haystacks = {request.haystack.id: request.haystack for request in batch}
    texts = {
        key: Haystack((Pool([one.render()]),), np.zeros(1, np.int64), Layout("")) for key, one in haystacks.items()
    }
    return [replace(request, haystack=texts[request.haystack.id], instance=None) for request in batch]
