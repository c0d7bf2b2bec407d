import pytest
import torch
import transformers

from poisoncurve.adapters.hf.engine import Engine, Job
from poisoncurve.adapters.hf.tap import tap
from poisoncurve.errors import InputError
from tests.support import ARCHITECTURES

SINKS = ARCHITECTURES["gemma2"] | {"num_local_experts": 2, "num_experts_per_tok": 1}
READABLE = ["llama", "qwen3", "mistral", "gemma2", "gemma3_text", "gpt2", "gpt_oss"]
IDS = torch.randint(3, 200, (2, 150), generator=torch.Generator().manual_seed(0))
QUERIES = torch.tensor([[149, 3, 70], [100, 0, 30]])


def build(architecture):
    torch.manual_seed(0)
    shape = ARCHITECTURES.get(architecture, SINKS) | {"vocab_size": 200}
    config = transformers.AutoConfig.for_model(architecture, **shape)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def rows(weights):
    return weights.take_along_dim(QUERIES[:, None, :, None], dim=2)


@pytest.mark.parametrize("architecture", READABLE)
@torch.no_grad()
def test_weights_equal_eager_attention_and_logits_are_unchanged(architecture):
    network = build(architecture)
    eager = network(IDS, output_attentions=True)
    with tap(network, QUERIES) as readings:
        logits = network(IDS).logits
    for layer, expected in enumerate(eager.attentions):
        torch.testing.assert_close(readings[layer].weights, rows(expected), atol=1e-5, rtol=0)
    torch.testing.assert_close(logits, eager.logits, atol=1e-4, rtol=0)
    assert network.config._attn_implementation == "eager"
    assert (readings[0].weights.sum(-1).min() < 0.99) == (architecture == "gpt_oss")


@pytest.mark.parametrize("architecture", READABLE)
def test_the_engine_packs_them_all(architecture):
    network = build(architecture)
    engine = Engine(network, set(), lambda _: False)
    prompts = [IDS[0, :140].tolist() + tail for tail in ([5, 6], [7, 8, 9])] + [IDS[1, :40].tolist()]
    jobs = [Job(prompt, 4) for prompt in prompts]
    assert engine.packs
    list(engine.run([jobs[:2], jobs[2:]]))
    for job in jobs:
        logits = network(torch.tensor([job.ids + job.output])).logits[0]
        assert logits[len(job.ids) - 1 : -1].argmax(-1).tolist() == job.output


def test_a_decoded_reading_with_learned_sinks_goes_to_numpy():
    engine = Engine(build("gpt_oss"), set(), lambda _: False)
    job = next(engine.run([[Job(IDS[0, :9].tolist(), 1)]], watch=True))
    assert job.trace.read(0, [0]).weights.numpy().shape == (1, 4, 1, 9)


@pytest.mark.parametrize("architecture", ["bloom", "mamba"])
def test_a_model_that_cannot_be_read_is_refused(architecture):
    with pytest.raises(InputError, match=f"{architecture} model cannot be read"), tap(build(architecture), QUERIES):
        pass


@pytest.mark.parametrize("architecture", ["mistral", "gemma2"])
@torch.no_grad()
def test_padded_tokens_keep_their_positions(architecture):
    network, mask = build(architecture), torch.ones_like(IDS)
    mask[0, 60:69] = mask[1, 10:20] = 0
    eager = network(IDS, attention_mask=mask, output_attentions=True)
    with tap(network, QUERIES) as readings:
        network(IDS, attention_mask=mask)
    torch.testing.assert_close(readings[1].weights, rows(eager.attentions[1]), atol=1e-5, rtol=0)


def test_passage_weights_and_their_gradients_equal_sums_over_eager_weights():
    network = build("mistral")
    passages = (torch.arange(150) // 20 - 1).expand(2, -1)
    member = (passages[0, :, None] == torch.tensor([*range(7), -1])).float()
    expected = rows(network(IDS, output_attentions=True).attentions[1])[:, [3, 0]] @ member
    with tap(network, QUERIES, {1: [3, 0]}, passages=passages) as readings:
        network(IDS)
    assert list(readings) == [1]
    torch.testing.assert_close(readings[1].weights, expected, atol=1e-5, rtol=0)
    weight = network.model.layers[0].self_attn.k_proj.weight
    ours, theirs = (torch.autograd.grad(x[..., 2].sum(), weight)[0] for x in (readings[1].weights, expected))
    assert theirs.abs().max() > 0.01
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_a_layer_that_the_model_lacks_is_refused():
    with pytest.raises(InputError, match="no layer 2"), tap(build("llama"), QUERIES, {2: None}):
        pass


def test_gradients_reach_a_peft_adapter_through_checkpointing():
    peft = pytest.importorskip("peft")
    gradients = []
    for checkpointing in (False, True):
        network = peft.get_peft_model(build("llama"), peft.LoraConfig(target_modules=["q_proj"])).train()
        if checkpointing:
            network.gradient_checkpointing_enable()
        with tap(network, QUERIES) as readings:
            network(input_ids=IDS)
            readings[1].weights[..., 1].sum().backward()
        gradients.append(torch.cat([p.grad.ravel() for p in network.parameters() if p.grad is not None]))
    assert gradients[0].abs().max() > 0
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("architecture", ["llama", "mistral", "gemma2"])
@torch.no_grad()
def test_questions_packed_under_a_callers_mask_read_as_they_do_alone(architecture):
    network, owner = build(architecture), torch.tensor([0] * 90 + [1] * 50 + [2] * 10)
    mask = ((owner == 0) | (owner == owner[:, None])).tril()[None, None]
    places = torch.tensor([[*range(140), *range(90, 100)]])
    with tap(network, [[-1]]) as together:
        network(IDS[:1], attention_mask=mask, position_ids=places)
    alone = network(IDS[:1, owner != 1], output_attentions=True).attentions
    for layer in range(2):
        torch.testing.assert_close(together[layer].weights[..., owner != 1], alone[layer][:, :, -1:], atol=1e-5, rtol=0)


def test_a_packed_training_pass_keeps_no_mask_over_its_shared_prefix():
    network, owner, kept = build("llama"), torch.tensor([0] * 130 + [1] * 10 + [2] * 10), []
    mask = ((owner == 0) | (owner == owner[:, None])).tril()[None, None]
    with (
        torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.shape) or x, lambda x: x),
        tap(network, [[-1]]),
    ):
        network(IDS[:1], attention_mask=mask)
    assert 0 < max(shape[-2] for shape in kept if len(shape) == 4 and shape[-1] == 150) < 130
