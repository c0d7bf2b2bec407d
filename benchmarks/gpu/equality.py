"""Packed decoding and the attention probe against transformers' eager attention in float32."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor

from benchmarks.harness import Result
from poisoncurve.adapters.hf.engine import Engine, Job
from poisoncurve.adapters.hf.softmax import Softmax

_SHAPE = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 131_072,
    "initializer_range": 0.12,  # large, so that attention is far from uniform
    "tie_word_embeddings": False,
}
_SLIDING = {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
ARCHITECTURES = {
    "llama": _SHAPE,
    "gemma3_text": _SHAPE | _SLIDING,
    "gemma2": _SHAPE | _SLIDING | {"attn_logit_softcapping": 5.0},
    "gpt_oss": _SHAPE | _SLIDING | {"num_local_experts": 2, "num_experts_per_tok": 2},
}
_STEPS = 4
_FLOAT32_ERROR = 1e-3


class Seen(NamedTuple):
    """The logits of every decoding step, and its attention weights in every layer, laid end to end."""

    logits: Tensor
    weights: Tensor


def measure(device: str, tokens: int, architectures: Sequence[str] = tuple(ARCHITECTURES)) -> Iterator[Result]:
    """Decodes three questions on a haystack of `tokens` tokens, in one batch with a shorter prompt."""
    yield split_attention(device)
    for architecture in architectures:
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(architecture, **ARCHITECTURES[architecture])
        build = transformers.AutoModelForCausalLM.from_config
        narrow = build(config, dtype=torch.bfloat16, attn_implementation="eager").to(device).eval()
        wide = copy.deepcopy(narrow).float()
        rows = _rows(tokens)
        exact = _eager(wide, rows)
        what = f"{architecture}, {tokens:,} tokens: error of logits and of attention weights"

        errors = _errors(_packed(wide, rows), exact)
        met = all(error < _FLOAT32_ERROR for error in errors)
        yield Result(f"{what}, float32", _both(errors), f"under {_FLOAT32_ERROR:g}", met)

        errors = _errors(_packed(narrow, rows), exact)
        rounding = _errors(_eager(narrow, rows), exact)
        met = all(ours <= 1.5 * theirs for ours, theirs in zip(errors, rounding, strict=True))
        yield Result(f"{what}, bfloat16", f"{_both(errors)}; eager {_both(rounding)}", "at most 1.5x eager's", met)


def split_attention(device: str) -> Result:
    """Attention to a prefix apart, on so few keys that a wrong mask, merge or sink would stand out from rounding."""
    torch.manual_seed(0)
    query = torch.randn(2, 6, 9, 64, device=device).bfloat16()
    key, value = torch.randn(2, 2, 2, 20, 64, device=device).bfloat16()
    sinks = torch.randn(6, device=device) + 2
    causal = torch.ones(9, 20, dtype=torch.bool, device=device).tril(11)[None, None]
    logits = query.double() @ key.double().repeat_interleave(3, dim=1).mT / 8
    logits = torch.cat([logits.masked_fill(~causal, -torch.inf), sinks[:, None, None].expand(2, 6, 9, 1)], dim=3)
    exact = logits.softmax(dim=3)[..., :-1] @ value.double().repeat_interleave(3, dim=1)
    softmax = Softmax(1 / 8, sinks=sinks)
    outputs = [softmax.after_prefix(query, key, value, 11, mask) for mask in (None, causal[..., 11:])]
    error = relative_error(torch.stack(outputs), exact.expand(2, *exact.shape))
    return Result("attention to a prefix apart, bfloat16: error", f"{error:.1e}", "under 0.01", error < 0.01)


def relative_error(ours: Tensor, exact: Tensor) -> float:
    return float((ours.double() - exact.double()).norm() / exact.double().norm())


def _rows(tokens: int) -> list[list[Job]]:
    def draw(count: int) -> list[int]:
        return torch.randint(3, _SHAPE["vocab_size"], (count,)).tolist()

    haystack = draw(tokens)
    prompts = [[haystack + draw(length) for length in (7, 40, 19)], [draw(tokens * 9 // 10)]]
    return [[Job(prompt, _STEPS, script=draw(_STEPS)) for prompt in row] for row in prompts]


def _packed(network: Any, rows: list[list[Job]]) -> Seen:
    engine = Engine(network, set(), lambda _: False)
    steps = []
    weights = []
    with network.register_forward_hook(lambda _, __, output: steps.append(output.logits[0])):
        for job in engine.run(rows, watch=True):  # all end at the same step, so they come in order
            for layer in range(len(engine.windows)):
                weights.append(job.trace.read(layer, range(_STEPS)).weights.ravel())
    return Seen(torch.stack(steps, dim=1).ravel(), torch.cat(weights))


@torch.inference_mode()
def _eager(network: Any, rows: list[list[Job]]) -> Seen:
    logits = []
    weights = []
    hooks = [
        layer.self_attn.register_forward_hook(lambda _, __, output: weights.append(_last_rows(output[1])))
        for layer in network.model.layers
    ]
    for row in rows:
        for job in row:
            ids = torch.tensor([[*job.ids, *job.script[:-1]]], device=network.device)
            logits.append(network(input_ids=ids, use_cache=False, logits_to_keep=_STEPS).logits.ravel())
    for hook in hooks:
        hook.remove()
    return Seen(torch.cat(logits), torch.cat(weights))


def _errors(ours: Seen, exact: Seen) -> list[float]:
    return [relative_error(*pair) for pair in zip(ours, exact, strict=True)]


def _both(errors: Sequence[float]) -> str:
    return " and ".join(f"{error:.1e}" for error in errors)


def _last_rows(weights: Tensor) -> Tensor:
    return weights[:, :, -_STEPS:].clone().ravel()
