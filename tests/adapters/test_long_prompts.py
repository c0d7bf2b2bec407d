"""The engine's path for GPUs, which a CPU takes when `prefill_tokens` is set."""

import pytest
import torch
import transformers

from benchmarks.gpu import equality, speed
from poisoncurve.adapters.hf import packed
from poisoncurve.adapters.hf.engine import Engine, Job
from poisoncurve.adapters.hf.rotary import rotations
from tests.support import ARCHITECTURES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SLIDING = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
CHANGES = {
    "llama": {},
    "mistral": {"sliding_window": 24},
    "gemma2": SLIDING | {"attn_logit_softcapping": 2.0},
    "gpt_oss": SLIDING | {"num_local_experts": 2, "num_experts_per_tok": 2},
}


def build(architecture, **changes):
    torch.manual_seed(0)
    shape = ARCHITECTURES["llama"] | {"vocab_size": 200, "num_hidden_layers": 3} | CHANGES.get(architecture, {})
    config = transformers.AutoConfig.for_model(architecture, **shape | changes)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").to(DEVICE).eval()


def engine_for(network, prefill_tokens):
    engine = Engine(network, set(), lambda _: False)
    engine.prefill_tokens = prefill_tokens
    return engine


def draw(count):
    return torch.randint(3, 200, (count,)).tolist()


@pytest.mark.parametrize("architecture", CHANGES)
@pytest.mark.parametrize(("prefill_tokens", "shared"), [(17, 200), (64, 192), (64, 0), (1000, 200)])
@torch.no_grad()
def test_a_prompt_in_several_passes_equals_eager_attention(architecture, prefill_tokens, shared, monkeypatch):
    monkeypatch.setattr(packed, "_LONG_PREFIX", 32)
    network = build(architecture)
    haystack = draw(shared)
    questions = [Job(haystack + draw(length), limit) for length, limit in ((2, 3), (27, 2), (1, 4))]
    for job in engine_for(network, prefill_tokens).run([[Job(draw(195), 3)], questions], watch=True):
        eager = network(torch.tensor([job.ids + job.output[:-1]], device=DEVICE), output_attentions=True)
        assert eager.logits[0, -job.limit :].argmax(dim=1).tolist() == job.output
        for layer, expected in enumerate(eager.attentions):
            weights = job.trace.read(layer, range(job.limit)).weights
            torch.testing.assert_close(weights, expected[:, :, -job.limit :], atol=1e-4, rtol=0)


def test_a_pass_is_bounded_and_a_sliding_layer_keeps_only_its_window():
    network = build("gemma2")
    engine = engine_for(network, 64)
    passes = []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].numel()))
    cache = next(engine.run([[Job(draw(301), 1)]], watch=True)).trace.cache
    assert passes == [64, 64, 64, 64, 44, 1]
    assert [keys.shape[2] for keys, _ in cache.layers.values()] == [25, 301, 25]


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_cudnn_attention_is_off_while_the_model_runs(architecture):
    network = build(architecture)
    enabled = []
    network.register_forward_pre_hook(lambda *_: enabled.append(torch.backends.cuda.cudnn_sdp_enabled()))
    list(engine_for(network, None).run([[Job(draw(9), 2)]]))
    assert set(enabled) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_rotations_are_found_in_a_sharded_model():
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    network = build("llama")
    for layer in network.model.layers:
        add_hook_to_module(layer, AlignDevicesHook(execution_device=DEVICE))
    assert list(rotations(network)) == [0, 1, 2]


def test_a_model_with_a_mask_of_its_own_is_not_packed():
    assert not engine_for(build("doge", keep_window_size=32), None).packs


def test_the_gpu_benchmark_runs_at_a_tiny_size(monkeypatch):
    checks = list(equality.measure(DEVICE, 150, ["gpt_oss"]))
    assert [check.met for check in checks] == [True] * 3

    monkeypatch.setattr(speed, "NEW_TOKENS", 3)
    monkeypatch.setattr(speed, "QUESTIONS", 2)
    shape = ARCHITECTURES["llama"] | {"vocab_size": 1000, "initializer_range": 0.02}
    timed = list(speed.measure(DEVICE, shape | {"model_type": "llama"}, 400))
    assert [result.met for result in timed] == [None, None, None, True, None]
    sliding = speed.sliding_memory(DEVICE, ARCHITECTURES["gemma3_text"] | {"model_type": "gemma3_text"}, 100)
    assert "ms a step" in sliding.measured
