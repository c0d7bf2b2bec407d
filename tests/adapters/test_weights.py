import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from poisoncurve import InputError
from poisoncurve.adapters import open_model
from poisoncurve.adapters.hf.weights import BadWeights, load_network
from tests.support import ARCHITECTURES, save_tiny_model

QUERY = "model.layers.0.self_attn.q_proj"
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}


def edit(file, drop=None, add=None):
    stored = load_file(file)
    kept = {name: tensor for name, tensor in stored.items() if not (drop and drop in name)}
    assert not drop or len(kept) < len(stored)
    save_file(kept | (add or {}), file, metadata={"format": "pt"})


def saved_and_loaded(folder, architecture="llama", drop=None, add=None, **changes):
    shape = ARCHITECTURES["llama"] | {"vocab_size": 50} | changes
    config = transformers.AutoConfig.for_model(architecture, **shape)
    saved = transformers.AutoModelForCausalLM.from_config(config).eval()
    saved.save_pretrained(folder)
    edit(folder / "model.safetensors", drop, add)
    return saved, load_network(str(folder), config)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"drop": QUERY}, f"lack {QUERY}.weight. Check"),
        ({"drop": "layers.1."}, "lack model.layers.1.input_layernorm.weight and 8 more"),
        ({"drop": "lm_head"}, "lack lm_head.weight"),
        ({"drop": "embed_tokens", "tie_word_embeddings": True}, "lack lm_head.weight and 1 more"),
        ({"drop": "score_correction", "architecture": "minimax_m2", **EXPERTS}, "lack .*e_score_correction_bias"),
        ({"add": {f"{QUERY}.weight": torch.ones(32, 16)}}, r"shape \[32, 16\], and the model needs \[32, 32\]"),
        ({"add": {f"{QUERY}.weight_scale": torch.ones(1)}}, f"leave out {QUERY}.weight_scale"),
        ({"add": {f"{QUERY}.bias": torch.ones(32)}}, f"leave out {QUERY}.bias"),
    ],
)
def test_a_model_never_runs_with_weights_other_than_its_own(tmp_path, fault, message):
    with pytest.raises(BadWeights, match=message):
        saved_and_loaded(tmp_path, **fault)


@pytest.mark.parametrize(
    "quirk",
    [
        {"tie_word_embeddings": True},
        {"add": {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)}},
        {"add": {"model.layers.0.self_attn.masked_bias": torch.ones(1), "vision_tower.weight": torch.ones(2)}},
        {"drop": "slope_rate", "architecture": "minimax", **EXPERTS},
    ],
)
def test_tied_embeddings_and_harmless_buffers_load(tmp_path, quirk):
    saved, loaded = saved_and_loaded(tmp_path, **quirk)
    ids = torch.arange(3, 20)[None]
    assert torch.equal(loaded(ids).logits, saved(ids).logits)


def test_the_command_refuses_in_one_line(cli, tmp_path):
    folder = save_tiny_model(tmp_path / "model", "llama")
    edit(folder / "model.safetensors", drop=QUERY)
    ended = cli("run", "quick", "-m", f"hf/{folder}", "--set", "items=1")
    assert ended.status == 2
    assert f"cannot be run: its files lack {QUERY}.weight" in ended.err.splitlines()[-1]


@pytest.mark.parametrize("declared", [{"quant_method": "homemade"}, {"bits": 4, "group_size": 64}])
def test_an_unknown_quantization_is_refused(tmp_path, declared):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", "quantization_config": declared}))
    with pytest.raises(InputError, match=f"quant_method is {declared.get('quant_method')!r}"):
        open_model(f"hf/{tmp_path}")


def test_an_adapter_with_missing_weights_is_refused(tiny, tmp_path):
    peft = pytest.importorskip("peft")
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny())
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path)
    edit(tmp_path / "adapter_model.safetensors", drop="layers.1.")
    with pytest.raises(InputError, match="lack weights"):
        _ = open_model(f"hf/{tmp_path}").checkpoint.network
