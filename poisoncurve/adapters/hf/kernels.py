"""Which of torch's attention kernels run, and attention over a part of the keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.backends import cuda


class Part(NamedTuple):
    """Attention over some of the keys. `log_total`, the log of its softmax's denominator, lets parts be merged."""

    output: Tensor
    log_total: Tensor


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Keeps torch from choosing cuDNN's attention, which it prefers on recent GPUs.

    That kernel builds a plan for each new shape, and every decoding step has one. It is also reported to corrupt
    decoding (https://github.com/pytorch/pytorch/issues/193893) and to give NaN gradients under a mask
    (https://github.com/pytorch/pytorch/issues/196678).
    """
    before = cuda.cudnn_sdp_enabled()
    cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        cuda.enable_cudnn_sdp(before)


def has_flash(query: Tensor, value: Tensor) -> bool:
    """Whether `flash` takes heads of this device, number format and width."""
    if query.shape[3] != value.shape[3] or query.shape[3] % 8:
        return False
    if query.is_cuda:
        return cuda.can_use_flash_attention(cuda.SDPAParams(value, value, value, None, 0.0, False, False))
    return query.is_cpu


def flash(query: Tensor, key: Tensor, value: Tensor, scale: float, causal: bool = False) -> Part:
    """Unmasked attention with as many key heads as query heads. If `causal`, queries and keys are the same tokens."""
    # torch's public function runs these same kernels, and drops the denominator.
    if query.is_cuda:
        kernel = torch.ops.aten._scaled_dot_product_flash_attention
    else:
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    output, log_total, *_ = kernel(query, key, value, is_causal=causal, scale=scale)
    return Part(output, log_total[..., None])
