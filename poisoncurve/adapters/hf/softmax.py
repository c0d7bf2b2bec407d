"""A layer's attention arithmetic, as the model hands it to transformers' attention interface.

Tensors are batch by head by position by width. Keys and values may have fewer heads than queries.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from poisoncurve.adapters.hf import kernels

_QUERY_CHUNK = 512
_UNFUSED_QUERY_CHUNK = 128
_PRODUCT_CHUNK = 64
# Without AMX, torch's fused CPU kernel leaves the bfloat16 instructions idle, and matrix products use them.
_PRODUCTS_BEAT_KERNEL = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()


class Softmax(NamedTuple):
    """`softcap` bounds the logits. `sinks` has a learned logit for each head, which takes mass and gives no value."""

    scale: float
    softcap: float | None = None
    sinks: Tensor | None = None

    @staticmethod
    def of(query: Tensor, arguments: Mapping[str, Any]) -> "Softmax":
        if arguments.get("position_bias") is not None:
            raise NotImplementedError("its attention adds a position bias")
        scale = arguments.get("scaling") or query.shape[-1] ** -0.5
        return Softmax(scale, arguments.get("softcap"), arguments.get("s_aux"))

    @property
    def fused(self) -> bool:
        """Whether torch's kernel computes it. Otherwise a few queries go at a time, so memory stays linear."""
        return self.softcap is None and self.sinks is None

    @property
    def chunk(self) -> int:
        """How many queries to pass to `masked` at once."""
        return _QUERY_CHUNK if self.fused else _UNFUSED_QUERY_CHUNK

    def logits(self, query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
        """What goes into the softmax, in float32: batch by head by query by key, and -inf where `mask` is false."""
        folded = _fold(query, key).float() * self.scale
        logits = (folded @ key.float().mT).reshape(*query.shape[:3], -1)
        if self.softcap is not None:
            logits = torch.tanh(logits / self.softcap) * self.softcap
        return logits.masked_fill(~mask.to(query.device), -torch.inf)

    def normaliser(self, logits: Tensor) -> Tensor:
        """The log of the softmax's denominator: `logits` minus this are the log weights."""
        total = logits.logsumexp(dim=-1, keepdim=True)
        return total if self.sinks is None else torch.logaddexp(total, self.sinks.float()[:, None, None])

    def causal(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """The output where each token sees all before it. Only if `fused`."""
        if _PRODUCTS_BEAT_KERNEL and query.is_cpu and query.dtype == torch.bfloat16 and not query.requires_grad:
            return self._causal_by_products(query, key, value)
        # Keys are repeated, since with grouped queries some devices fall back to a kernel whose memory is quadratic.
        groups = query.shape[1] // key.shape[1]
        key, value = (x.repeat_interleave(groups, dim=1) for x in (key, value))
        return scaled_dot_product_attention(query, key, value, is_causal=True, scale=self.scale)

    def _causal_by_products(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # The logits are rounded to bfloat16 here. Softmax ignores a shift of all keys, and centred ones round less.
        key = ((key.float() - key.mean(dim=2, keepdim=True, dtype=torch.float32)) * self.scale).to(key.dtype)
        future = query.new_full((_PRODUCT_CHUNK, _PRODUCT_CHUNK), -torch.inf).triu(1)
        output = query.new_empty(len(query), query.shape[2], query.shape[1], value.shape[3]).transpose(1, 2)
        for start in range(0, query.shape[2], _PRODUCT_CHUNK):
            asking = query[:, :, start : start + _PRODUCT_CHUNK]
            shape, count = asking.shape[:3], asking.shape[2]
            logits = _fold(asking, key) @ key[:, :, : start + count].mT
            logits.view(*shape, -1)[..., start:] += future[:count, :count]
            output[:, :, start : start + count] = (logits.softmax(-1) @ value[:, :, : start + count]).view(*shape, -1)
        return output

    def masked(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        """The output under `mask`, which is batch by 1 by query by key."""
        if self.fused:
            mask = mask.to(query.device).repeat(1, 1, query.shape[1] // key.shape[1], 1)
            output = scaled_dot_product_attention(_fold(query, key), key, value, mask, scale=self.scale)
        else:
            logits = self.logits(query, key, mask)
            output = _fold((logits - self.normaliser(logits)).exp(), key).to(value.dtype) @ value
        return output.reshape(*query.shape[:3], -1)

    def splits(self, query: Tensor, value: Tensor) -> bool:
        """Whether `after_prefix` can compute it."""
        return self.softcap is None and kernels.has_flash(query, value)

    def after_prefix(self, query: Tensor, key: Tensor, value: Tensor, prefix: int, mask: Tensor | None) -> Tensor:
        """The output where every query sees the first `prefix` keys, and the rest under `mask`.

        With no mask, the rest are the queries' own tokens, and each sees those up to itself.
        The prefix needs no mask, so it goes to the fastest kernel, which also spreads a few queries over a whole GPU.
        """
        rest = self._part(query, key[:, :, prefix:], value[:, :, prefix:], mask)
        parts = [rest]
        if prefix:
            folded = kernels.flash(_fold(query, key), key[:, :, :prefix], value[:, :, :prefix], self.scale)
            parts.append(kernels.Part(*(x.reshape(*query.shape[:3], -1) for x in folded)))
        normaliser = self.normaliser(torch.cat([part.log_total for part in parts], dim=3))
        output = rest.output * (rest.log_total - normaliser).exp()
        for part in parts[1:]:
            output.addcmul_(part.output, (part.log_total - normaliser).exp())
        return output.to(query.dtype)

    def _part(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> kernels.Part:
        if mask is None:
            groups = query.shape[1] // key.shape[1]
            key, value = (x.repeat_interleave(groups, dim=1) for x in (key, value))
            return kernels.flash(query, key, value, self.scale, causal=True)
        logits = self.logits(query, key, mask)
        output = _fold(logits.softmax(dim=3), key).to(value.dtype) @ value
        return kernels.Part(output.reshape(*query.shape[:3], -1), logits.logsumexp(dim=3, keepdim=True))


def _fold(query: Tensor, key: Tensor) -> Tensor:
    """Puts heads that share keys on the query axis, so that the keys are read once and never copied."""
    return query.reshape(len(query), key.shape[1], -1, query.shape[3])
