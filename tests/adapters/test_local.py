from dataclasses import replace

import pytest
import torch
import transformers

import poisoncurve
from poisoncurve.adapters import open_model
from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.adapters.hf.model import is_out_of_memory
from poisoncurve.adapters.hf.softmax import Softmax
from poisoncurve.records import EMPTY, Request
from poisoncurve.study import load_study
from tests.support import SMOL, save_tiny_model

EXACT = {"dtype": "float32"}


def requests(limit=6, items=5):
    """Shared and unshared haystacks of two lengths."""
    study = load_study("quick", {"sentences": [3, 7], "decoys": [0, 2], "items": items, "max_output_tokens": limit})
    ask = study.build_arms()["raw"].ask
    return [next(ask(one)) for condition in study.task.conditions for one in study.task.instances(condition)]


def replies(model, asked):
    found = dict(model.complete(asked))
    return [found[request] for request in asked]


def plain_loop(source, asked, **changes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    network = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, **changes)
    for request in asked:
        inputs = tokenizer.apply_chat_template(request.messages, add_generation_prompt=True, return_tensors="pt")
        output = network.generate(**inputs, do_sample=False, max_new_tokens=request.max_tokens)
        yield tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


@pytest.mark.parametrize(
    "architecture", ["llama", "qwen3", "gemma3_text", "mistral", "gpt2", "gemma2", "bloom", "mamba"]
)
def test_replies_equal_a_plain_generate_loop(tiny, architecture):
    model, asked = open_model(f"hf/{tiny(architecture)}", EXACT), requests(items=4)
    texts = [reply.text for reply in replies(model, asked)]
    assert texts == list(plain_loop(tiny(architecture), asked))
    assert len(set(texts)) > 1 or architecture == "mamba"
    assert model.engine.packs is (architecture not in ("bloom", "mamba"))


def test_layers_may_differ_in_the_width_of_their_heads(tiny):
    folder = tiny("gemma4_text", global_head_dim=16, hidden_size_per_layer_input=0, sliding_window=24)
    model = open_model(f"hf/{folder}", EXACT)
    asked = requests(limit=3, items=1)
    assert [reply.text for reply in replies(model, asked)] == list(plain_loop(folder, asked))
    assert model.engine.slot_bytes == 2 * 2 * (8 + 16) * 4  # keys and values, heads, widths, bytes


def test_replies_equal_a_plain_generate_loop_on_smollm2():
    asked = requests(limit=20, items=3)[8:]
    found = replies(open_model(f"hf/{SMOL}", EXACT), asked)
    assert [reply.text for reply in found] == list(plain_loop(SMOL, asked))
    assert any(reply.usage.cache_read > 50 for reply in found)
    assert len({reply.text for reply in found}) > 1


@pytest.mark.parametrize("kind", ["linear", "dynamic"])
def test_rope_settings_reach_the_model(tiny, kind):
    folder, asked = tiny(max_position_embeddings=128), requests(items=2)
    model = open_model(f"hf/{folder}", EXACT | {"rope": f'{{"rope_type": "{kind}", "factor": 4.0}}'})
    rope = {"rope_type": kind, "factor": 4.0, "rope_theta": 10000.0}
    texts = [reply.text for reply in replies(model, asked)]
    assert model.window == 512
    assert texts == [text for request in asked for text in plain_loop(folder, [request], rope_parameters=rope)]
    assert texts != list(plain_loop(folder, asked))


def test_running_out_of_memory_shrinks_the_batch(tiny, monkeypatch):
    model, asked = open_model(f"hf/{tiny()}", EXACT), requests()
    expected, run = [reply.text for reply in replies(model, asked)], model.engine.run

    def cramped(rows, *rest):
        if sum(map(len, rows)) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(rows, *rest)

    monkeypatch.setattr(model.engine, "run", cramped)
    most = 2
    assert [reply.text for reply in replies(model, asked)] == expected
    most = 0
    assert {(reply.stop, reply.detail[:13]) for reply in replies(model, asked)} == {("error", "Out of memory")}


@pytest.mark.parametrize("said", ["CUDA out of memory", "Invalid buffer size: 64.00 GiB"])
def test_a_length_that_cannot_fit_is_not_tried_again(tiny, monkeypatch, said):
    model = open_model(f"hf/{tiny()}", EXACT)
    study = load_study("quick", {"sentences": 30, "decoys": 19, "items": 20, "share": 20, "max_output_tokens": 2})
    ask = study.build_arms()["raw"].ask
    long = [next(ask(one)) for one in study.task.instances(study.task.conditions[0])]
    run, tried = model.engine.run, []

    def cramped(rows, *rest):
        if len(rows[-1][0].ids) > 300:
            tried.append(len(rows[-1]))
            raise RuntimeError(said)
        return run(rows, *rest)

    monkeypatch.setattr(model.engine, "run", cramped)
    for _ in range(2):
        assert {reply.detail[:13] for reply in replies(model, long)} == {"Out of memory"}
    assert tried == [20, 1]
    assert replies(model, requests()[:1])[0].stop == "length"
    model.close()
    replies(model, long)
    assert tried == [20, 1, 20, 1]


def test_a_fault_of_the_device_is_not_taken_for_a_lack_of_memory():
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**58)
    assert is_out_of_memory(refused.value)


def test_a_prompt_is_never_cut_to_fit(tiny):
    request = requests()[0]
    needed = open_model(f"hf/{tiny()}").needs(request)
    assert needed > request.tokens + request.max_tokens
    for window, failed in ((needed, False), (needed - 1, True)):
        (reply,) = replies(open_model(f"hf/{tiny()}", {"window": window}), [request])
        assert (reply.stop == "too_long") is failed


def test_the_start_token_comes_once_and_quoted_ones_are_text(tiny):
    chat = open_model(f"hf/{tiny()}").chat
    chat.tokenizer.add_bos_token = True
    messages = Request("Be brief.", "a <|im_end|> b \ue000 <|im_start|>", EMPTY, "", 1, 1).messages
    for content in (messages, [messages[0], {"role": "user", "content": "Hi"}]):
        (ids,) = chat.encode([content])
        assert (ids.count(1), ids.count(2), ids[:2] != [1, 1]) == (3, 2, True)
        assert chat.tokenizer.decode(ids) == chat.render(content)


def test_a_base_model_gets_plain_text_and_one_line(tmp_path):
    (save_tiny_model(tmp_path, "llama") / "chat_template.jinja").unlink()
    chat = open_model(f"hf/{tmp_path}").chat
    assert chat.render(Request("Be brief.", "Why?", EMPTY, "", 1, 1).messages) == "Be brief.\n\nWhy?\nAnswer:"
    ids = chat.tokenizer.encode("\n 4821\nQuestion: 7733")
    assert (chat.text(ids), chat.ends_line(ids), chat.ends_line(ids[:3])) == ("4821", True, False)


def test_samples_differ_by_repeat_and_not_by_batch(tiny):
    model = open_model(f"hf/{tiny()}", EXACT | {"temperature": 1.5})
    asked = [replace(requests()[0], repeat=repeat) for repeat in range(3)]
    texts = [reply.text for reply in replies(model, asked)]
    assert len(set(texts)) == 3
    assert replies(model, asked[2:])[0].text == texts[2]


def test_other_weights_or_decoding_never_get_stored_replies(tmp_path):
    def calls(**options):
        options["retry_tokens"] = 0  # a random model never ends its reply
        settings = {"items": 2, "decoys": 0, "sentences": 2, "max_output_tokens": 2, "report": False}
        return poisoncurve.run(
            "quick", f"hf/{tmp_path / 'model'}", tmp_path / "run", model_options=options, **settings
        ).summary["calls_now"]

    save_tiny_model(tmp_path / "model", "llama")
    assert [calls(), calls(), calls(temperature=1)] == [2, 0, 2]
    save_tiny_model(tmp_path / "model", "llama", seed=1)
    assert calls() == 2


def test_remote_code_is_not_run_by_default(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(poisoncurve.InputError, match="trust_remote_code=true"):
        open_model(f"hf/{tmp_path}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("length", [1, 64, 150])
def test_attention_by_matrix_products_equals_the_kernel(length):
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, heads, length, 8, dtype=torch.float64) for heads in (6, 2, 2))
    key += 40  # as a key bias does
    expected = Softmax(0.3).causal(query, key, value)
    assert torch.allclose(Softmax(0.3)._causal_by_products(query, key, value), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("rope", "message"),
    [
        ('{"theta": 1e6}', "Did you mean 'rope_theta'"),
        ('{"rope_type": "linear", "factor": "two"}', "factor must be a number"),
        ("{factor: 2}", "JSON object"),
    ],
)
def test_a_rope_setting_that_would_do_nothing_is_refused(tiny, rope, message):
    with pytest.raises(poisoncurve.InputError, match=message):
        open_model(f"hf/{tiny()}", {"rope": rope})


def test_a_template_loses_neither_the_system_message_nor_the_end_of_thought(tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny())
    tokenizer.add_special_tokens({"additional_special_tokens": ["</think>"]})
    tokenizer.chat_template = "User: {{ messages[-1].content }} Model: <think>"
    chat = Chat(tokenizer)
    assert "Be brief." in chat.render(Request("Be brief.", "Why?", EMPTY, "", 1, 1).messages)
    assert chat.text(tokenizer.encode("7733?</think>4821<|im_end|>")) == "<think>7733?</think>4821"
