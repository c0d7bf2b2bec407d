"""Decodes a batch of prompts: packed on shared caches where the architecture allows, else with `generate`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from poisoncurve.adapters.hf import packed
from poisoncurve.adapters.hf.kernels import without_cudnn
from poisoncurve.adapters.hf.tap import Trace, readable
from poisoncurve.errors import InputError

_PREFILL_TOKENS = 8192
_TRIAL_PREFILL_TOKENS = 3
"""So few that the trial's short prompts meet the kernels which join one pass to the next."""


@dataclass(eq=False)
class Job:
    """One prompt, and the tokens generated for it so far. `ended` is set if it stopped before its limit.

    With a `script`, those tokens are the output. A watched job has a `trace` until the next job is asked for.
    """

    ids: Sequence[int]
    limit: int
    seed: int = 0
    script: Sequence[int] | None = None
    output: list[int] = field(default_factory=list)
    ended: bool = False
    trace: Trace | None = None


Row = Sequence[Job]
"""Jobs whose prompts start alike."""


class Engine:
    """`packs` is found by trial: packed logits must equal plain ones. `batches` is false where length changes RoPE.

    `prefill_tokens` is the most that one pass takes. With it, sliding layers also keep only their window, and a long
    prefix is attended to apart. It is None on a CPU, which takes a prompt whole. `slot_bytes` is one token's cache.
    """

    def __init__(
        self, network: Any, stops: set[int], ends: Callable[[list[int]], bool], temperature: float = 0.0
    ) -> None:
        self.network, self.stops, self.ends, self.temperature = network, stops, ends, temperature
        config = network.config.get_text_config()
        rope = str(getattr(config, "rope_parameters", ""))
        self.batches = "'dynamic'" not in rope and "'longrope'" not in rope
        self.windows = packed.layer_windows(config) if network.is_backend_compatible() else None
        # Where length changes RoPE, each pass of a prompt would get frequencies of its own.
        in_passes = self.batches and network.device.type != "cpu"
        self.prefill_tokens = _TRIAL_PREFILL_TOKENS if in_passes else None
        self.slot_bytes = 0
        self._faithful = self.windows is not None and self._packing_is_faithful()
        self.prefill_tokens = _PREFILL_TOKENS if in_passes else None
        self.packs = self.batches and self._faithful

    def run(self, rows: Sequence[Row], watch: bool = False) -> Iterator[Job]:
        """Yields each job as it finishes."""
        for row in rows:
            for job in row:
                job.output, job.ended = [], False
        if watch and not self._faithful:
            readable(self.network)
            raise InputError(
                f"The attention of this {self.network.config.model_type} model cannot be read as it decodes."
            )
        if not self.batches:
            # Dynamic RoPE keeps the frequencies of the longest prompt so far, until a short one resets them.
            with torch.inference_mode(), without_cudnn():
                self.network(input_ids=self._tensor([[0]]), use_cache=False)
        if self.packs or watch:
            return self._run_packed(rows, self._choose, watch)
        return self._run_plain([job for row in rows for job in row])

    @torch.inference_mode()
    def _run_packed(
        self, rows: Sequence[Row], choose: Callable[[Tensor, Sequence[Job]], list[int]], watch: bool = False
    ) -> Iterator[Job]:
        layouts = [_lay_out(row) for row in rows]
        capacity = max(
            len(ids) + sum(job.limit for job in row) for row, (_, ids, _, _) in zip(rows, layouts, strict=True)
        )
        owner = torch.full((len(rows), capacity), packed.UNUSED, device=self.network.device)
        common = min(shared for shared, _, _, _ in layouts) if self.prefill_tokens else None
        cache = packed.Cache(owner, torch.zeros_like(owner), self.windows or [], common)
        for n, (shared, ids, owners, positions) in enumerate(layouts):
            if ids:
                cache.owner[n, : len(ids)], cache.position[n, : len(ids)] = (
                    self._tensor(owners),
                    self._tensor(positions),
                )
                self._prefill(ids, positions, packed.Prefill(cache, n, shared))
        if not self.slot_bytes:  # the trial measures it, since layers may differ in their heads
            self.slot_bytes = sum(buffer[0, :, 0].nbytes for pair in cache.layers.values() for buffer in pair)
        free = [len(ids) for _, ids, _, _ in layouts]
        live = [(n, seat, job) for n, row in enumerate(rows) for seat, job in enumerate(row)]
        traces = {job: Trace(cache, n, seat) for n, seat, job in live if watch}
        while live:
            slots = []
            for n, _, _ in live:
                slots.append(free[n])
                free[n] += 1
            row_numbers, seats, jobs = zip(*live, strict=True)
            step = packed.Step(
                cache, self._tensor(row_numbers), self._tensor(seats), self._tensor(slots), {} if watch else None
            )
            positions = [len(job.ids) + len(job.output) - 1 for job in jobs]
            cache.owner[step.rows, step.slots], cache.position[step.rows, step.slots] = (
                step.seats,
                self._tensor(positions),
            )
            logits = self._forward([(job.output or job.ids)[-1] for job in jobs], positions, step)
            done = {job for job, token in zip(jobs, choose(logits, jobs), strict=True) if self._append(job, token)}
            live = [entry for entry in live if entry[2] not in done]
            for index, job in enumerate(jobs):
                if step.queries is not None:
                    traces[job].steps.append((step.queries, index))
                if job in done:
                    job.trace = traces.pop(job, None)
                    yield job
                    job.trace = None

    def _prefill(self, ids: Sequence[int], positions: Sequence[int], prefill: packed.Prefill) -> None:
        size = self.prefill_tokens or len(ids)
        for start in range(0, len(ids), size):
            prefill.start = start
            with suppress(packed.CacheFilled):
                self._forward(ids[start : start + size], positions[start : start + size], prefill, logits_to_keep=1)

    def _forward(self, ids: Sequence[int], positions: Sequence[int], packing: Any, **kwargs: Any) -> Tensor:
        inputs = {"input_ids": self._tensor(ids)[None], "position_ids": self._tensor(positions)[None]}
        with packed.attention(self.network, packed.NAME):
            return self.network(**inputs, use_cache=False, packing=packing, **kwargs).logits[0]

    @torch.inference_mode()
    def _run_plain(self, jobs: Sequence[Job]) -> Iterator[Job]:
        width, pad = max(len(job.ids) for job in jobs), min(self.stops, default=0)
        ids = self._tensor([[pad] * (width - len(job.ids)) + list(job.ids) for job in jobs])
        mask = self._tensor([[0] * (width - len(job.ids)) + [1] * len(job.ids) for job in jobs])
        done = [False] * len(jobs)

        def force_choice(_: Tensor, logits: Tensor) -> Tensor:
            tokens = self._choose(logits, jobs)
            done[:] = [over or self._append(job, token) for over, job, token in zip(done, jobs, tokens, strict=True)]
            return torch.full_like(logits, -torch.inf).scatter(1, self._tensor(tokens)[:, None].to(logits.device), 0.0)

        # The repository's own decoding defaults, such as a repetition penalty, would bias against copying a value.
        self.network.generation_config = transformers.GenerationConfig(pad_token_id=pad)
        with without_cudnn():
            self.network.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=max(job.limit for job in jobs),
                logits_processor=transformers.LogitsProcessorList([force_choice]),
                stopping_criteria=transformers.StoppingCriteriaList([lambda *_, **__: self._tensor(done)]),
            )
        yield from jobs

    def _choose(self, logits: Tensor, jobs: Sequence[Job]) -> list[int]:
        if self.temperature:
            # Gumbel noise seeded by job and step: a sample does not depend on what else is in the batch.
            seeds = (torch.Generator().manual_seed(job.seed + len(job.output)) for job in jobs)
            noise = torch.stack([torch.empty(logits.shape[1]).exponential_(generator=seed) for seed in seeds])
            logits = logits.float().cpu() / self.temperature - noise.log()
        chosen = zip(jobs, logits.argmax(dim=1).tolist(), strict=True)
        return [job.script[len(job.output)] if job.script else token for job, token in chosen]

    def _append(self, job: Job, token: int) -> bool:
        """Adds a token to a job, and says whether the job is finished."""
        if token not in self.stops:
            job.output.append(token)
        script_is_over = job.script is not None and len(job.output) >= len(job.script)
        job.ended = token in self.stops or self.ends(job.output) or script_is_over
        return job.ended or len(job.output) >= job.limit

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self.network.device)

    @torch.inference_mode()
    def _packing_is_faithful(self) -> bool:
        prompts = [[11, 12, 13, 14, *range(20 + 10 * n, 26 + 10 * n)] for n in range(3)]
        seen: list[Tensor] = []

        def record(logits: Tensor, jobs: Sequence[Job]) -> list[int]:
            seen.append(logits.float())
            return [0] * len(jobs)

        try:
            list(self._run_packed([[Job(prompts[0], 1), Job(prompts[1], 1)], [Job(prompts[2], 1)]], record))
        except Exception:  # whatever the architecture does not support, `generate` does
            return False
        with without_cudnn():
            plain = self.network(input_ids=self._tensor(prompts), use_cache=False).logits[:, -1].float()
        return packed.agree(seen[0], plain, self.network.dtype)


def shared_length(row: Row) -> int:
    """How many leading tokens the jobs have in common. Each keeps its last, which starts its decoding."""
    most = min(len(job.ids) for job in row) - 1
    first = np.asarray(row[0].ids[:most])
    return int(min((n for job in row[1:] for n in np.flatnonzero(first != job.ids[:most])[:1]), default=most))


def _lay_out(row: Row) -> tuple[int, list[int], list[int], list[int]]:
    """The length of the shared prefix, and the id, owner and position of each token to prefill."""
    shared = shared_length(row)
    ids, owners, positions = list(row[0].ids[:shared]), [packed.SHARED] * shared, list(range(shared))
    for seat, job in enumerate(row):
        ids += job.ids[shared:-1]
        owners += [seat] * (len(job.ids) - 1 - shared)
        positions += range(shared, len(job.ids) - 1)
    return shared, ids, owners, positions
