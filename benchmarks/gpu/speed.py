"""Prefill, packed decoding and the attention probe on one long haystack, beside transformers' `generate`."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import torch
import transformers
from torch import Tensor

from benchmarks.gpu.equality import relative_error
from benchmarks.harness import Result, seconds
from poisoncurve.adapters.hf.engine import Engine, Job
from poisoncurve.adapters.hf.kernels import without_cudnn
from poisoncurve.probes.attention.probe import WatchedModel
from poisoncurve.probes.attention.store import Measurements
from poisoncurve.records import Request
from poisoncurve.study import load_study

LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500_000.0},
}
GEMMA_12B = {
    "model_type": "gemma3_text",
    "vocab_size": 262_208,
    "hidden_size": 3840,
    "intermediate_size": 15_360,
    "num_hidden_layers": 48,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 256,
    "sliding_window": 1024,
    "max_position_embeddings": 131_072,
}
QUESTIONS = 12
NEW_TOKENS = 32
_WARM_UP_TOKENS = 300


class Timed(NamedTuple):
    """The seconds to the first token and for each later step, the peak memory, and the first token's logits."""

    prefill: float
    step: float
    peak_gib: float
    logits: Tensor


def measure(device: str, shape: Mapping[str, Any], tokens: int) -> Iterator[Result]:
    """Times a model of `shape` on a haystack of the needle task, of `tokens` tokens."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = _model(folder, device, shape)
        network = model.checkpoint.network
        requests = _requests(model.name, tokens)
        prompts = model.chat.encode([request.messages for request in requests])

        ours = _packed(network, prompts)
        peers = {"generate": _generate(network, prompts[0], cudnn=True)}
        peers["generate without cuDNN"] = _generate(network, prompts[0], cudnn=False)
        runs = {f"ours, {QUESTIONS} questions": ours} | {f"{name}, 1 question": run for name, run in peers.items()}
        what = f"{network.num_parameters() / 1e9:.1f}B {shape['model_type']}, {len(prompts[0]):,} tokens"
        for name, run in runs.items():
            yield Result(f"{what}: {name}", _described(run))

        error = relative_error(ours.logits, peers["generate without cuDNN"].logits)
        between_peers = relative_error(*(run.logits for run in peers.values()))
        measured = f"{error:.1e}; between the two generates {between_peers:.1e}"
        yield Result(f"{what}: first logits against generate's", measured, "under 0.1", error < 0.1)

        with Measurements(folder) as store:
            model.store = store
            _answer(model, _requests(model.name, _WARM_UP_TOKENS)[:1], watch=True)
            plain = seconds(lambda: _answer(model, requests, watch=False))
            _reset_peak(network)
            watched = seconds(lambda: _answer(model, requests, watch=True))
        measured = f"{watched:.3g} s, without {plain:.3g} s; peak {_peak_gib(network):.1f} GiB"
        yield Result(f"{what}: {QUESTIONS} answers from text, with the attention probe", measured)


def sliding_memory(device: str, shape: Mapping[str, Any], tokens: int) -> Result:
    """Peak memory of a model with sliding layers, against its weights and the least cache that it needs."""
    network = _network(transformers.AutoConfig.for_model(**shape), device)
    config = network.config
    haystack = torch.randint(3, config.vocab_size, (tokens,)).tolist()
    run = _packed(network, [haystack + [3 + question] * 20 for question in range(QUESTIONS)])
    slots = sum(config.sliding_window if kind == "sliding_attention" else tokens for kind in config.layer_types)
    numbers = network.num_parameters() + 2 * slots * config.num_key_value_heads * config.head_dim
    least_gib = numbers * network.dtype.itemsize / 2**30
    what = f"{network.num_parameters() / 1e9:.1f}B {config.model_type}, {tokens:,} tokens: ours, {QUESTIONS} questions"
    target = f"at most 1.2x the {least_gib:.1f} GiB of weights and cache"
    return Result(what, _described(run), target, run.peak_gib <= 1.2 * least_gib)


def _network(config: Any, device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def _model(folder: Path, device: str, shape: Mapping[str, Any]) -> WatchedModel:
    """A model whose weights are made on the device, and whose tokenizer is fitted to the task's text."""
    _save_tokenizer(folder / "bytes", [])
    sample = _requests(f"hf/{folder / 'bytes'}", 10_000)[0].messages[-1]["content"]
    _save_tokenizer(folder / "model", [sample])
    transformers.AutoConfig.for_model(**shape).save_pretrained(folder / "model")
    model = WatchedModel(str(folder / "model"), {"device": device, "dtype": "bfloat16"})
    model.checkpoint.network = _network(model.checkpoint.config, device)
    layers = shape["num_hidden_layers"]
    model.heads = [(layer, 0) for layer in range(layers)][-8:]
    return model


def _save_tokenizer(folder: Path, texts: Sequence[str]) -> None:
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, vocab_size=1000, show_progress=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer).save_pretrained(folder)


def _requests(tokenizer: str, tokens: int) -> list[Request]:
    questions = QUESTIONS if tokens > _WARM_UP_TOKENS else 1
    settings = {"tokens": tokens, "items": questions, "share": questions, "max_output_tokens": NEW_TOKENS}
    # Questions share a haystack when each one's evidence is a decoy for the others.
    study = load_study({"generator": "needle", "tokenizer": tokenizer, "decoys": questions - 1} | settings)
    ask = study.build_arms()["raw"].ask
    return [next(ask(instance)) for instance in study.task.instances(study.task.conditions[0])]


def _answer(model: WatchedModel, requests: Sequence[Request], watch: bool) -> None:
    """Leads the model through the right answers: the probe has the most to do for a reply that states a value."""
    replies = {request: f"{request.instance.answers[0]} " * NEW_TOKENS for request in requests}
    for request, reply, job in model.decode(requests, watch, replies):
        if reply.stop not in ("stop", "length"):
            raise RuntimeError(reply.detail)
        model.keep(request, job)


def _packed(network: Any, prompts: Sequence[Sequence[int]]) -> Timed:
    engine = Engine(network, set(), lambda _: False)

    def decode(length: int | None) -> None:
        list(engine.run([[Job(prompt[:length], NEW_TOKENS) for prompt in prompts]]))

    return _timed(network, decode)


def _generate(network: Any, prompt: Sequence[int], cudnn: bool) -> Timed:
    def decode(length: int | None) -> None:
        ids = torch.tensor([prompt[:length]], device=network.device)
        with nullcontext() if cudnn else without_cudnn():
            network.generate(ids, do_sample=False, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS)

    return _timed(network, decode)


def _timed(network: Any, decode: Any) -> Timed:
    """Calls `decode` with a short length to warm up, and then times it on the whole prompts."""
    decode(_WARM_UP_TOKENS)
    logits = []
    times = []

    def record(_: Any, __: Any, output: Any) -> None:
        logits.append(output.logits[0, 0].cpu())  # the copy waits for the device
        times.append(time.perf_counter())

    _reset_peak(network)
    start = time.perf_counter()
    with network.register_forward_hook(record):
        decode(None)
    step = (times[-1] - times[0]) / (len(times) - 1)
    return Timed(times[0] - start, step, _peak_gib(network), logits[0])


def _described(run: Timed) -> str:
    return f"prefill {run.prefill:.3g} s, {1000 * run.step:.0f} ms a step, peak {run.peak_gib:.1f} GiB"


def _reset_peak(network: Any) -> None:
    if network.device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def _peak_gib(network: Any) -> float:
    """Only CUDA's allocator keeps this figure."""
    return torch.cuda.max_memory_allocated() / 2**30 if network.device.type == "cuda" else float("nan")
