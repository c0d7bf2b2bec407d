"""Attention for many questions on one key-value cache.

A batch has a row for each haystack. A row's cache holds the shared prefix once, and then the tokens of all its
questions side by side; a token sees the prefix and its own question. The function is registered with transformers'
attention interface and keeps the cache itself, so no model needs code of its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface

from poisoncurve.adapters.hf.kernels import without_cudnn
from poisoncurve.adapters.hf.softmax import Softmax

NAME = "poisoncurve_packed"
SHARED, UNUSED = -1, -2
_LONG_PREFIX = 4096
"""Below this, one masked kernel is quicker than attending to the prefix apart and merging."""


class CacheFilled(Exception):
    """Ends a prefill at the last layer's keys and values: nothing after them is read."""


@dataclass
class Cache:
    """`owner` and `position` (row by slot) say whose token each slot holds. `windows` has each layer's reach.

    The first `common` slots hold shared tokens in every row. With None, the shortcuts that follow from that are off.
    """

    owner: Tensor
    position: Tensor
    windows: list[int | None]
    common: int | None = None
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def first_slot(self, layer: int) -> int:
        """Where a layer's buffers start: no question sees further back through a sliding window."""
        window = self.windows[layer]
        return max(0, self.common - window) if window and self.common else 0

    def buffers(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """A layer's keys and values from `first_slot` on, made on first use to suit `key` and `value`."""
        if layer not in self.layers:
            rows, slots = self.owner.shape
            slots -= self.first_slot(layer)
            keys, values = (x.new_zeros(rows, x.shape[1], slots, x.shape[3]) for x in (key, value))
            self.layers[layer] = keys, values
        return self.layers[layer]

    def unmasked(self, layer: int, prefix: int, slots: int) -> int:
        """`prefix` if it is worth attending to apart from the rest of `slots`, and otherwise 0."""
        long_enough = prefix >= max(_LONG_PREFIX, 4 * (slots - prefix))
        return prefix if self.common is not None and long_enough and not self.windows[layer] else 0

    def visible(self, rows: slice, slots: slice, owner: Tensor, position: Tensor, window: int | None) -> Tensor:
        """Row by 1 by query by slot: what queries with these owners and positions (row by query) may see."""
        owners, distance = self.owner[rows, None, slots], position[..., None] - self.position[rows, None, slots]
        seen = ((owners == SHARED) | (owners == owner[..., None])) & (distance >= 0)
        return (seen if window is None else seen & (distance < window))[:, None]


@dataclass
class Prefill:
    """Writes one row: `shared` prefix tokens, then its questions. A pass takes the tokens from slot `start` on."""

    cache: Cache
    row: int
    shared: int
    start: int = 0
    _recent: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """For each sliding layer, the keys and values that the next pass can still see."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax) -> Tensor:
        stop = self.start + key.shape[2]
        self._write(layer, key, value)
        if layer == len(self.cache.windows) - 1:
            raise CacheFilled
        key, value = self._with_earlier(layer, key, value)
        parts = self._attend_causally(layer, query, key, value, softmax)
        done = self.start + sum(part.shape[2] for part in parts)
        for start in range(done, stop, softmax.chunk):
            asking = query[:, :, start - self.start :][:, :, : softmax.chunk]
            parts.append(self._attend_masked(layer, start, stop - key.shape[2], asking, key, value, softmax))
        return (torch.cat(parts, dim=2) if len(parts) > 1 else parts[0]).transpose(1, 2)

    def _write(self, layer: int, key: Tensor, value: Tensor) -> None:
        place = self.start - self.cache.first_slot(layer)
        for buffer, new in zip(self.cache.buffers(layer, key, value), (key, value), strict=True):
            kept = new[0, :, max(0, -place) :]
            buffer[self.row, :, max(0, place) :][:, : kept.shape[1]] = kept

    def _with_earlier(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """This pass's keys and values, behind those of earlier passes that it can see."""
        stop = self.start + key.shape[2]
        window = self.cache.windows[layer]
        if self.start and not window:
            key, value = (buffer[self.row, None, :, :stop] for buffer in self.cache.layers[layer])
        elif self.start:
            earlier_key, earlier_value = self._recent[layer]
            key = torch.cat([earlier_key, key], dim=2)
            value = torch.cat([earlier_value, value], dim=2)
        if window and self.cache.common is not None:
            reach = window + max(0, stop - self.shared)
            self._recent[layer] = key[:, :, -reach:].clone(), value[:, :, -reach:].clone()
        return key, value

    def _attend_causally(self, layer: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax) -> list[Tensor]:
        """The output of the pass's leading queries that see every token before them, if a kernel can give it."""
        end = min(self.shared, self.start + query.shape[2], self.cache.windows[layer] or self.shared)
        if end <= self.start:
            return []
        tensors = query[:, :, : end - self.start], key[:, :, :end], value[:, :, :end]
        if softmax.fused and not self.start:
            return [softmax.causal(*tensors)]
        if self.cache.common is not None and softmax.splits(query, value):
            return [softmax.after_prefix(*tensors, self.start, None)]
        return []

    def _attend_masked(
        self, layer: int, start: int, first_key: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax
    ) -> Tensor:
        """The output of queries from slot `start` on, given keys and values from slot `first_key` on."""
        window = self.cache.windows[layer]
        stop = start + query.shape[2]
        before = min(start, self.shared)
        first_seen = max(0, before - window) if window else 0
        key, value = (x[:, :, first_seen - first_key : stop - first_key] for x in (key, value))
        prefix = self.cache.unmasked(layer, before, stop) if softmax.splits(query, value) else 0
        row = slice(self.row, self.row + 1)
        asking = self.cache.owner[row, start:stop], self.cache.position[row, start:stop]
        mask = self.cache.visible(row, slice(first_seen + prefix, stop), *asking, window)
        if prefix:
            return softmax.after_prefix(query, key, value, prefix, mask)
        return softmax.masked(query, key, value, mask)


@dataclass
class Step:
    """One token for each unfinished question: its row, its seat among that row's questions, and its slot.

    If `queries` is a mapping, each layer leaves its queries there, so that attention can be read afterwards.
    """

    cache: Cache
    rows: Tensor
    seats: Tensor
    slots: Tensor
    queries: dict[int, tuple[Tensor, Softmax]] | None = None
    _masks: dict[tuple[int, int | None], Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.filled, self.width = int(self.slots.max()) + 1, int(self.seats.max()) + 1

    def mask(self, first: int, window: int | None) -> Tensor:
        """What each seat sees of the slots from `first` on."""
        if (first, window) not in self._masks:
            owner = self.rows.new_full((len(self.cache.owner), self.width), UNUSED)
            position = torch.zeros_like(owner)
            owner[self.rows, self.seats] = self.seats
            position[self.rows, self.seats] = self.cache.position[self.rows, self.slots]
            slots = slice(first, self.filled)
            self._masks[first, window] = self.cache.visible(slice(None), slots, owner, position, window)
        return self._masks[first, window]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax) -> Tensor:
        if self.queries is not None:
            self.queries[layer] = query, softmax
        rows, seats, slots = (x.to(query.device) for x in (self.rows, self.seats, self.slots))
        keys, values = self.cache.buffers(layer, key, value)
        first = self.cache.first_slot(layer)
        if first:
            slots = slots - first
        keys[rows, :, slots], values[rows, :, slots] = key[0].transpose(0, 1), value[0].transpose(0, 1)
        seated = query.new_zeros(len(keys), query.shape[1], self.width, query.shape[3])
        seated[rows, :, seats] = query[0].transpose(0, 1)
        keys, values = keys[:, :, : self.filled - first], values[:, :, : self.filled - first]
        prefix = self.cache.unmasked(layer, self.cache.common or 0, self.filled)
        if prefix and softmax.splits(query, value):
            output = softmax.after_prefix(seated, keys, values, prefix, self.mask(prefix, None))
        else:
            output = softmax.masked(seated, keys, values, self.mask(first, self.cache.windows[layer]))
        return output[rows, :, seats][None]


class Packing(Protocol):
    """Computes a layer's attention: batch by position by head by width."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax) -> Tensor: ...


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, packing: Packing, **kwargs: Any
) -> tuple[Tensor, None]:
    # The engine passes no mask, so this one is the model's own. Doge's hides nothing until a prompt is long.
    if attention_mask is not None and isinstance(packing, Prefill):
        raise NotImplementedError("its attention makes a mask of its own")
    return packing.attend(module.layer_idx, query, key, value, Softmax.of(query, kwargs)), None


AttentionInterface.register(NAME, _attention)


@contextmanager
def attention(network: Any, name: str) -> Iterator[None]:
    """Runs `network` with the attention function registered as `name`."""
    config = network.config.get_text_config()
    before, config._attn_implementation = config._attn_implementation, name
    try:
        with without_cudnn():
            yield
    finally:
        config._attn_implementation = before


def layer_windows(config: Any) -> list[int | None] | None:
    """How far back each layer looks (None for all the way), or None if a layer is of a kind that cannot be packed."""
    window = getattr(config, "sliding_window", None)
    kinds = (
        getattr(config, "layer_types", None)
        or ["sliding_attention" if window else "full_attention"] * config.num_hidden_layers
    )
    if set(kinds) - {"full_attention", "sliding_attention"}:
        return None
    return [window if kind == "sliding_attention" else None for kind in kinds]


def agree(ours: Tensor, plain: Tensor, dtype: torch.dtype) -> bool:
    """Whether logits equal those of the model's own attention, but for rounding."""
    return bool((ours - plain).norm() <= (1e-3 if dtype == torch.float32 else 0.1) * plain.norm())
