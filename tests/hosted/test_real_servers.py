"""Both SDKs against llama-server and Ollama."""

import re

import pytest

import poisoncurve

NEEDLE = {"generator": "needle", "fact": "locker", "max_output_tokens": 16}
NO_ROOM = {"thinking_tokens": 0, "retry_tokens": 0, "spot_check": False}  # these models would fill any room
QUIET = {"concurrency": 1, "report": False, "progress": False, "model_options": NO_ROOM}


@pytest.fixture(scope="module")
def noise(ollama, tiny):
    """A model small enough to read thousands of tokens at once. It never stops by itself."""
    one = dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    ollama.add("noise", tiny(max_position_embeddings=8192, head_dim=32, **one))
    return "noise"


@pytest.mark.parametrize("server", ["llama-server", "ollama"])
def test_a_small_study_is_answered_and_counted(sdk, server, request, ollama, tmp_path):
    url = ollama.url if server == "ollama" else request.getfixturevalue("llama_server")
    study = NEEDLE | {"tokens": 270, "decoys": 1, "items": 2, "share": 2, "max_output_tokens": 24}
    run = poisoncurve.run(study, f"{sdk}/smol", tmp_path, base_url=url, **QUIET)
    assert len(run.rows) == 2 and {row["stop"] for row in run.rows} <= {"stop", "length"}
    for row in run.rows:  # the study counts with the model's own tokenizer
        assert re.search(r"\d|locker code", row["reply"]) and row["usage"]["output"] <= 24 * row["calls"]
        assert 0 < row["usage"]["input"] + row["usage"]["cache_read"] - row["tokens"] < 40
    assert all(form["parameters"]["temperature"] == 0 for form in run.summary["sent"])
    assert server == "ollama" or run.summary["usage"]["cache_read"] > 200
    assert poisoncurve.run(study, f"{sdk}/smol", tmp_path, base_url=url, **QUIET).summary["calls_now"] == 0


def test_a_weak_model_is_not_taken_for_a_cut(llama_server, tmp_path):
    study = NEEDLE | {"tokens": 1000, "decoys": 19, "items": 3, "share": 3, "max_output_tokens": 24}
    run = poisoncurve.run(study, "openai/smol", tmp_path, base_url=llama_server, **QUIET)
    assert not {row["outcome"] for row in run.rows} & {"truncated", "error"}


def test_llama_server_refuses_what_exceeds_its_window(sdk, llama_server, tmp_path):
    run = poisoncurve.run(NEEDLE, f"{sdk}/smol", tmp_path, base_url=llama_server, tokens="3K", items=2, **QUIET)
    assert [row["outcome"] for row in run.rows] == ["too_long"] * 2


@pytest.mark.parametrize(("tokens", "share"), [([4000, 6000], 2), ([4150], 1)], ids=["ladder", "barely"])
def test_ollama_truncation_is_never_scored(sdk, tokens, share, ollama, noise, tmp_path):
    settings = {"tokens": tokens, "items": 2, "share": share, "decoys": 1, "max_output_tokens": 4}
    run = poisoncurve.run(NEEDLE, f"{sdk}/{noise}", tmp_path, base_url=ollama.url, **settings, **QUIET)
    for row in run.rows:
        assert (row["outcome"] == "truncated") == (row["tokens"] > 4096), row
        assert row["usage"]["output"] == 4 or row["outcome"] == "truncated"  # the cap on output holds
    assert "OLLAMA_CONTEXT_LENGTH" in run.rows[-1]["detail"]
    assert not run.complete


def test_ollama_lacks_the_model(sdk, ollama, tmp_path):
    with pytest.raises(poisoncurve.RunError, match="has no model 'absent'"):
        poisoncurve.run(NEEDLE, f"{sdk}/absent", tmp_path, base_url=ollama.url, tokens=300, items=2, **QUIET)
