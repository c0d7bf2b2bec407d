"""What is sent, what is learnt from the answer, and what never leaves the process."""

import json
import os
import subprocess
import sys
import threading
from itertools import product

import pytest
from pydantic import TypeAdapter

import poisoncurve
from poisoncurve import InputError, RunError
from poisoncurve.adapters import open_model
from poisoncurve.records import EMPTY, Request


def test_replies_are_bought_once_and_decoded_greedily(sdk, ask, service):
    first = ask(sdk, repeats=3, items=1)
    assert [row["outcome"] for row in first.rows] == ["correct"] * 3
    assert [(call.settings["temperature"], call.settings["max_tokens"]) for call in service.calls] == [
        (0, 16 + 1024)
    ] * 3
    again = ask(sdk, {"spot_check": False}, repeats=3, items=1, concurrency=2)
    assert len(service.calls) == 3 and again.rows == first.rows
    assert first.summary["spent_now"] == pytest.approx(service.bill)
    assert (again.summary["spent_now"], again.summary["cost"]) == (0, pytest.approx(service.bill))


def test_identical_requests_count_once_in_the_cost(ask, service):
    run = ask(tokens="300,400", arms="closed-book,raw")
    assert len(run.rows) == 16 and len(service.calls) == 12
    assert run.summary["cost"] == pytest.approx(service.bill)


def test_other_decoding_or_endpoint_never_gets_stored_replies(ask, service):
    ask()
    ask(options={"temperature": 0.7})
    assert len(service.calls) == 8
    with pytest.raises(InputError, match="holds a run of openai/stand-in at"):
        ask(base_url=service.url + "/other/v1")


def test_rejected_parameters_are_learnt_once(ask, service):
    service.rejects = ("max_tokens", "temperature", "prompt_cache_options", "stream")
    ask(items=20)
    run = ask(options={"spot_check": False}, items=25)
    assert run.complete and len(service.calls) == 25 + 4
    assert run.summary["sent"] == [{"parameters": {"max_completion_tokens": 16 + 8192}, "calls": 25}]
    assert "takes no temperature" in run.summary["caveats"][0]


def test_effort_is_sent_with_room_and_is_never_dropped(sdk, ask, service):
    ask(sdk, {"effort": "high"})
    sent = service.calls[0].settings
    assert sent.get("reasoning_effort") == "high" or sent["output_config"] == {"effort": "high"}
    assert sent["max_tokens"] == 16 + 16_384
    service.rejects = ("temperature",)
    with pytest.raises(RunError, match="rejects -M temperature"):
        ask(sdk, {"temperature": 0.5})
    service.rejects = ("reasoning_effort",)
    with pytest.raises(RunError, match="rejects -M effort"):
        ask("openai", {"effort": "low"}, out=os.fspath(ask(sdk, {"effort": "high"}).folder) + "-2")


def test_a_model_that_thinks_is_given_room_after_one_call(sdk, ask, service):
    service.thinking = 1500
    run = ask(sdk, items=20)
    assert all(row["correct"] for row in run.rows) and len(service.calls) == 21
    assert run.summary["spent_now"] == pytest.approx(service.bill) and run.summary["cost"] < service.bill


def test_thinking_past_the_room_stops_the_run_and_names_the_setting(sdk, ask, service):
    service.thinking = 500
    run = ask(sdk, {"thinking_tokens": 100, "retry_tokens": 200}, items=200, concurrency=2)
    assert {row["outcome"] for row in run.rows} == {"out_of_tokens"}
    assert "-M thinking_tokens" in run.summary["stopped"] and len(service.calls) < 50


def test_room_to_think_is_fitted_into_the_window(ask, service):
    run = ask(options={"effort": "low", "window": 1000}, tokens="300,990")
    assert [entry["condition"]["tokens"] for entry in run.summary["skipped"]] == [990]
    assert all(500 < call.limit < 700 for call in service.calls)


def test_any_text_survives_a_stream(sdk, ask, service):
    service.answer = lambda prompt: "naïve\u2028答え\r\n\ndata: [DONE]"
    assert ask(sdk).rows[0]["reply"] == "naïve\u2028答え\r\n\ndata: [DONE]"


def test_keys_reach_no_file_or_output(sdk, cli, service, monkeypatch, tmp_path):
    key = "hunter2-very-secret"
    monkeypatch.setenv(f"{sdk.upper()}_API_KEY", f"{key}\n")
    monkeypatch.setenv(f"{sdk.upper()}_BASE_URL", f"{service.url}/v1?token={key}-2")
    service.answer = lambda prompt: f"Your key is {key}"
    command = "run", "-m", f"{sdk}/stand-in", "--set", "items=2", "--set", "decoys=0"
    fine = cli(*command)
    service.key = "another"
    refused = cli(*command, "--set", "seed=1")
    assert (fine.status, refused.status, service.keys) == (0, 1, {key})
    assert f"refused the key in {sdk.upper()}_API_KEY" in refused.err and refused.err.count("\n") == 1
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 4 and not any(key.encode() in data for data in [*files, repr((fine, refused)).encode()])


def test_a_placeholder_key_does_not_change_a_reply(ask, service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    service.answer = lambda prompt: "anything on 2024-10-21"
    assert ask(base_url=f"{service.url}?api-version=2024-10-21").rows[0]["reply"] == "anything on 2024-10-21"


def test_the_official_services_get_only_what_their_sdks_declare(sdk):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    declared = TypeAdapter(CompletionCreateParamsStreaming if sdk == "openai" else MessageCreateParamsStreaming)
    request = Request("Be brief.", "A haystack.", EMPTY, " A question?", 16, 6)
    for effort, shared in product((None, "none", "high"), (False, True)):
        body = open_model(f"{sdk}/a-new-model", {"effort": effort}).dialect.body(request, 16, shared, True, [])
        # What the declaration lacks is dropped, and what contradicts it raises.
        assert json.loads(json.dumps(declared.validate_python(body), default=list)) == body
        assert ("max_tokens" in body, "temperature" in body) == (sdk == "anthropic", sdk == "openai")


def test_a_missing_key_is_named_before_anything_is_sent():
    with pytest.raises(InputError, match="Set OPENAI_API_KEY"):
        open_model("openai/gpt-6-luna").dialect.require_key()


@pytest.mark.parametrize(
    ("model", "given", "recorded"),
    [
        ("openai/m", "http://localhost:8000", "http://localhost:8000/v1"),
        ("openai/m", " http://me:password@LOCALHOST:8000/v1/chat/completions/ ", "http://localhost:8000/v1"),
        ("anthropic/m", "http://localhost:8000/v1/", "http://localhost:8000"),
    ],
)
def test_base_urls_as_people_type_them(model, given, recorded):
    assert open_model(model, {"base_url": given}).endpoint == recorded


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "openai/m", "--base-url", "localhost:8000"], "must be a URL"),
        (["-m", "sim/m", "--batch"], "--batch is for a model behind an API"),
        (["-m", "sim/m", "--max-cost", "nan"], "--max-cost must be"),
        (["-m", "openai/m", "--concurrency", "0"], "concurrency"),
        (["-m", "openai/m", "-M", "price=cheap"], "price"),
        (["-m", "sim/m", "--set", "base_url=http://localhost"], "A study cannot set"),
    ],
)
def test_bad_usage(cli, arguments, message):
    status, _, err = cli("run", *arguments)
    assert status == 2 and message in err


def test_planning_loads_no_sdk():
    code = "import sys, poisoncurve as p; p.plan(model='anthropic/x', items=1); sys.exit('anthropic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_function_is_called_from_several_threads(tmp_path):
    together = threading.Barrier(4, timeout=20)
    run = poisoncurve.run(
        model=lambda messages: str(together.wait()), out=tmp_path, concurrency=4, items=2, report=False
    )
    assert sorted(row["reply"] for row in run.rows) == list("00112233")
