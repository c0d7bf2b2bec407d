"""Moves a key to another position, in a model with rotary position codes (RoPE)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from poisoncurve.adapters.hf import packed
from poisoncurve.adapters.hf.softmax import Softmax

_DISTANCE = 97
_TOLERANCE = 0.03


class Rotation(NamedTuple):
    """The frequencies are a buffer of `module`, read on each use since some models change them with length."""

    module: Any
    buffer: str
    interleaved: bool

    def move(self, key: Tensor, distances: Tensor) -> Tensor:
        """A key (any shape by width) as it would be at each of `distances` further on: one row for each."""
        frequencies = getattr(self.module, self.buffer).cpu().double()
        angles, pairs = distances.cpu().double()[:, None] * frequencies, len(frequencies)
        cos, sin = angles.cos().float().to(key.device), angles.sin().float().to(key.device)
        one, two = (
            (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2))
            if self.interleaved
            else (slice(pairs), slice(pairs, 2 * pairs))
        )
        key = key.float()[..., None, :]
        moved = key.expand(*key.shape[:-2], len(angles), -1).clone()
        moved[..., one] = key[..., one] * cos - key[..., two] * sin
        moved[..., two] = key[..., two] * cos + key[..., one] * sin
        return moved


class _LoneKeys:
    """Collects each layer's keys. It is no mapping itself, since accelerate hands a sharded layer a copy of one."""

    def __init__(self) -> None:
        self.by_layer: dict[int, Tensor] = {}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, softmax: Softmax) -> Tensor:
        self.by_layer[layer] = key[:, :, 0].float()
        return value.repeat_interleave(query.shape[1] // value.shape[1], dim=1).transpose(1, 2)


@torch.inference_mode()
def rotations(network: Any) -> dict[int, Rotation]:
    """The rotation of each layer that has one, found by trial, so that no model needs code of its own.

    A lone token has the same state at any position, so its keys at two positions differ by the rotation alone.
    """
    candidates = [
        Rotation(module, name, interleaved)
        for module in network.modules()
        for name, _ in module.named_buffers(recurse=False)
        if name.endswith("inv_freq") and "original" not in name
        for interleaved in (False, True)
    ]
    keys, found = _LoneKeys(), {}
    if candidates:
        ids, positions = torch.tensor([[[11], [11]], [[0], [_DISTANCE]]], device=network.device)
        with packed.attention(network, packed.NAME):
            network(input_ids=ids, position_ids=positions, use_cache=False, packing=keys)
    for layer, (here, there) in keys.by_layer.items():
        errors = {
            one: float((one.move(here, torch.tensor([_DISTANCE]))[:, 0] - there).norm() / there.norm())
            for one in candidates
            if 2 * len(getattr(one.module, one.buffer)) <= here.shape[-1]
        }
        if errors and min(errors.values()) < _TOLERANCE:
            found[layer] = min(errors, key=errors.__getitem__)
    return found
