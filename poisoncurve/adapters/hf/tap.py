"""The attention tap: the logits and weights of chosen queries, with memory linear in length.

    with tap(network, queries) as readings:
        network(input_ids)
    readings[layer].weights

Only the rows that are asked for are computed, and the layer's output still comes from the fused kernel.
A `Trace` gives the same readings from the engine's own decoding pass.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from transformers import Cache

from poisoncurve.adapters.hf import packed
from poisoncurve.adapters.hf.softmax import Softmax
from poisoncurve.errors import InputError, brief

_READABLE: WeakSet[Any] = WeakSet()


@dataclass(frozen=True)
class Reading:
    """One layer's `logits`: batch by head by query by key, in float32, and -inf for a key that is not seen.

    `normaliser` is the log of the softmax's denominator.
    """

    logits: Tensor
    normaliser: Tensor

    @property
    def log_weights(self) -> Tensor:
        return self.logits - self.normaliser

    @property
    def weights(self) -> Tensor:
        """These sum to less than 1 where the model has learned sinks."""
        return self.log_weights.exp()

    def by_passage(self, passages: Tensor) -> "Reading":
        """With passages for keys: a passage's weight is the sum of its tokens', and its logit their log-sum-exp.

        `passages` (batch by key) numbers them from 0. Tokens marked -1 make the last column.
        """
        columns = int(passages.max()) + 2
        index = (passages.to(self.logits.device).long() % columns)[:, None, None].expand_as(self.logits)
        empty = self.logits.new_full((*index.shape[:3], columns), -torch.inf)
        top = empty.scatter_reduce(-1, index, self.logits.detach(), "amax").nan_to_num(neginf=0.0)
        total = torch.zeros_like(top).scatter_add(-1, index, (self.logits - top.gather(-1, index)).exp())
        # The total is 0 or at least 1. The clamp keeps the gradient of an unseen passage finite.
        return replace(self, logits=torch.where(total > 0, top + total.clamp(min=0.5).log(), empty))


def read(query: Tensor, key: Tensor, mask: Tensor, softmax: Softmax) -> Reading:
    logits = softmax.logits(query, key, mask)
    return Reading(logits, softmax.normaliser(logits))


@dataclass
class Trace:
    """What the engine keeps of a job as it decodes: its queries. The keys are in the cache anyway.

    Step n is the query that emits output token n, so step 0 is the prompt's last token.
    """

    cache: packed.Cache
    row: int
    seat: int
    steps: list[tuple[Mapping[int, tuple[Tensor, Softmax]], int]] = field(default_factory=list)

    @cached_property
    def slots(self) -> Tensor:
        """Where the cache has each of the job's positions."""
        owner = self.cache.owner[self.row]
        return ((owner == packed.SHARED) | (owner == self.seat)).nonzero()[:, 0]

    def queries(self, layer: int, steps: Sequence[int]) -> tuple[Tensor, Softmax]:
        asked = [queries[layer][0][:, :, index] for queries, index in (self.steps[step] for step in steps)]
        return torch.stack(asked, dim=2), self.steps[0][0][layer][1]

    def keys(self, layer: int) -> Tensor:
        """One for each position. Those that a sliding layer has dropped are placeholders, which no query sees."""
        keys = self.cache.layers[layer][0]
        places = (self.slots - self.cache.first_slot(layer)).clamp(min=0)
        return keys[self.row].index_select(1, places.to(keys.device))[None]

    @torch.no_grad()  # learned sinks are parameters, and would make the reading one that numpy refuses
    def read(self, layer: int, steps: Sequence[int]) -> Reading:
        """Its keys are the prompt's tokens, and then those of the output that were fed back."""
        (query, softmax), length = self.queries(layer, steps), len(self.slots)
        asking = torch.tensor(steps, device=query.device) + length - len(self.steps)
        distance = asking[:, None] - torch.arange(length, device=query.device)
        return read(
            query, self.keys(layer), (distance >= 0) & (distance < (self.cache.windows[layer] or length)), softmax
        )


@contextmanager
def tap(
    network: Any,
    queries: Tensor | Sequence[Sequence[int]],
    heads: Mapping[int, Sequence[int] | None] | None = None,
    *,
    passages: Tensor | None = None,
) -> Iterator[dict[int, Reading]]:
    """Gives a mapping that a forward pass of `network` fills with a differentiable Reading for each layer.

    `queries` is batch by query: the positions to read. `heads` maps layers to their heads (None for all), and by
    default has every layer. With `passages`, readings are reduced by `Reading.by_passage` as they are made.
    The pass may have padding, or a 4-D mask with position ids. Under checkpointing, call `backward` inside the block.
    """
    windows = readable(network)
    chosen = dict.fromkeys(range(len(windows))) if heads is None else heads
    if unknown := sorted(set(chosen) - set(range(len(windows)))):
        raise InputError(f"This model has layers 0 to {len(windows) - 1}, and no layer {unknown[0]}.")
    state = _Pass(windows, torch.as_tensor(queries), chosen, passages)
    with _attached(network, state):
        yield state.readings


def readable(network: Any) -> list[int | None]:
    """Each layer's window. Refuses a model unless the tap sees every layer and leaves its logits as they were."""
    windows = packed.layer_windows(network.config.get_text_config())
    if network not in _READABLE:
        if not network.is_backend_compatible():
            cause = "it does not use transformers' attention interface"
        else:
            cause = "some of its layers are not softmax attention" if windows is None else _fault(network, windows)
        if cause:
            raise InputError(f"The attention of this {network.config.model_type} model cannot be read: {cause}.")
        _READABLE.add(network)
    return windows or []


@dataclass
class _Pass:
    windows: list[int | None]
    queries: Tensor
    heads: Mapping[int, Sequence[int] | None]
    passages: Tensor | None = None
    plain: int | None = None
    """How many leading tokens see all before them, where a mask stops some from doing so."""
    padding: Tensor | None = None
    allowed: Tensor | None = None
    places: Tensor | None = None
    readings: dict[int, Reading] = field(default_factory=dict)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax) -> Tensor:
        if layer in self.heads:
            self.readings[layer] = self._read(layer, query, key, softmax)
        length, window = key.shape[2], self.windows[layer]
        # Autograd keeps every mask, so only the causal kernel leaves a training step's memory linear.
        causal = min(length if self.plain is None else self.plain, window or length) if softmax.fused else 0
        parts = [softmax.causal(query[:, :, :causal], key[:, :, :causal], value[:, :, :causal])] if causal else []
        for start in range(causal, length, softmax.chunk):
            stop = min(start + softmax.chunk, length)
            seen = slice(max(0, start - window) if window and self.allowed is None else 0, stop)
            mask = self._visible(torch.arange(start, stop, device=query.device)[None], seen, window)
            parts.append(softmax.masked(query[:, :, start:stop], key[:, :, seen], value[:, :, seen], mask))
        return (torch.cat(parts, dim=2) if len(parts) > 1 else parts[0]).transpose(1, 2)

    def _read(self, layer: int, query: Tensor, key: Tensor, softmax: Softmax) -> Reading:
        length = key.shape[2]
        if not -length <= int(self.queries.min()) <= int(self.queries.max()) < length:
            raise IndexError(f"a query position lies outside the {length:,} tokens of the pass")
        positions = self.queries.to(query.device) % length
        asked = query.take_along_dim(positions[:, None, :, None], dim=2)
        reading = read(asked, key, self._visible(positions, slice(0, length), self.windows[layer]), softmax)
        heads = list(self.heads[layer] or range(query.shape[1]))
        reading = Reading(reading.logits[:, heads], reading.normaliser[:, heads])
        return reading if self.passages is None else reading.by_passage(self.passages)

    def _visible(self, positions: Tensor, keys: slice, window: int | None) -> Tensor:
        distance = positions[..., None] - torch.arange(keys.start, keys.stop, device=positions.device)
        seen, reach = distance >= 0, distance
        if self.allowed is not None:
            seen = seen & self.allowed.to(seen.device)[:, 0, :, keys].take_along_dim(positions[..., None], dim=1)
            if self.places is not None:
                places = self.places.to(seen.device)
                reach = places.take_along_dim(positions, dim=1)[..., None] - places[:, None, keys]
        if window:
            seen = seen & (reach < window)
        if self.padding is not None:
            seen = seen & (~self.padding[:, None, keys].to(positions.device) | (distance == 0))
        return seen[:, None]


@contextmanager
def _attached(network: Any, state: _Pass) -> Iterator[None]:
    def enter(_: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if any(isinstance(value, Cache) and value.get_seq_length() for value in kwargs.values()):
            raise ValueError("the tap reads a whole forward pass, and cannot continue from a cache")
        mask, state.plain, state.padding, state.allowed = kwargs.get("attention_mask"), None, None, None
        if mask is not None and mask.ndim == 4:
            state.allowed, state.places = mask if mask.dtype == torch.bool else mask == 0, kwargs.get("position_ids")
            restricted = (~state.allowed[:, 0]).tril().any(dim=2).any(dim=0)
            state.plain = int((~restricted).cumprod(0).sum())
        elif mask is not None and bool((mask.long().diff() > 0).any()):  # no real token sees padding on the right
            state.plain, state.padding = 0, mask == 0
        return args, kwargs | {"packing": state, "use_cache": False}

    hook = network.get_decoder().register_forward_pre_hook(enter, with_kwargs=True)
    try:
        with packed.attention(network, packed.NAME):
            yield
    finally:
        hook.remove()


@torch.no_grad()
def _fault(network: Any, windows: list[int | None]) -> str:
    ids, training = torch.arange(11, 23, device=network.device)[None], network.training
    state = _Pass(windows, torch.tensor([[-1]]), dict.fromkeys(range(len(windows))))
    try:
        plain = network.eval()(input_ids=ids, use_cache=False).logits.float()
        with _attached(network, state):
            tapped = network(input_ids=ids).logits.float()
    except Exception as error:  # an architecture may fail in any way on what it does not support
        return brief(error)
    finally:
        network.train(training)
    if len(state.readings) < len(windows):
        return "some of its layers do not use transformers' attention interface"
    return "" if packed.agree(tapped, plain, network.dtype) else "its attention is more than a masked softmax"
