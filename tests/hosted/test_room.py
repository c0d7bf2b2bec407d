"""The output limit that is sent: generous, and within what the window and the model allow."""

from dataclasses import replace

import pytest

from benchmarks.service.state import look_up
from poisoncurve import plan
from poisoncurve.adapters import open_model
from poisoncurve.records import EMPTY, Request, digest
from poisoncurve.runner.store import Store


def wordy(words):
    return lambda prompt: "Well then. " * (words // 3) + f"Final answer: {look_up(prompt)}"


@pytest.fixture
def retry(service, count, tmp_path):
    """Sends a second try with 16,384 tokens at a prompt of 1,000, and gives the reply."""

    def send(sdk, **options):
        model = open_model(f"{sdk}/stand-in", {"base_url": service.url, **options})
        request = Request("", " word" * 1000, EMPTY, "", 16_384, 1000, purpose="retry")
        with Store(tmp_path) as store:
            model.attach(store, count)
            [(_, reply)] = model.ask_now([request])
            list(model.close())
        return reply

    return send


def test_a_wordy_model_has_room_and_gets_more(sdk, ask, service):
    service.answer, service.obeys_limit = wordy(800), True
    run = ask(sdk, concurrency=1)
    assert all(row["correct"] for row in run.rows)
    assert [call.limit for call in service.calls] == [16 + 1024, *[16 + 2048] * 3]


def test_stated_room_decides(ask, service):
    service.answer = wordy(90)
    ask(options={"thinking_tokens": 100})
    assert {call.limit for call in service.calls} == {116}


def test_room_changes_no_key_and_no_estimate(ask):
    request = Request("", "Text.", EMPTY, "", 16, 2)
    model = open_model("openai/m")
    assert model.key(request) == digest(request.prompt_hash, 16, 0, {}) != model.key(replace(request, max_tokens=17))
    roomy, tight = ask(do=plan), ask(options={"thinking_tokens": 0}, do=plan)
    assert roomy["cost"] == tight["cost"] and roomy["cost_at_most"] > tight["cost_at_most"] + 4 * 1000 * 10 / 1e6


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
def test_a_prompt_that_fits_an_unknown_window_is_not_lost_to_the_room(sdk, batch, ask, service):
    service.window = 2048
    run = ask(sdk, tokens="300,1900,2100", items=6, batch=batch, concurrency=1)
    assert all(row["outcome"] == ("too_long" if row["tokens"] > 2048 else "correct") for row in run.rows)
    assert {call.limit for call in service.calls if len(call.prompt) < 2000} == {16 + 1024}
    assert batch or len(service.calls) <= 18 + 8


def test_a_retry_gets_no_room_on_top_and_is_fitted_to_the_window(sdk, retry, service):
    assert retry(sdk).sent["max_tokens"] == 16_384
    assert 2950 < retry(sdk, window=4000).sent["max_tokens"] < 3000
    service.window = 4000
    assert 1500 < retry(sdk).sent["max_tokens"] < 3000


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 16384. This model supports at most 4096 completion tokens.",
        "max_tokens: 16384 > 4096, which is the maximum allowed number of output tokens for claude-3-haiku-20240307",
        "Error 400: Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "`max_tokens` must be less than or equal to `4,096`, the maximum value for `max_tokens` is less than the "
        "`context_window` for this model",
        "max_tokens is too high",
    ],
)
def test_a_limit_above_the_models_is_lowered(sdk, message, retry, service):
    service.fault = lambda call: (400, {"error": {"message": message}}) if call.limit > 4096 else None
    reply = retry(sdk)
    assert reply.stop == "stop" and 2048 <= reply.sent["max_tokens"] <= 4096 and len(service.calls) <= 4


def test_a_cut_that_the_server_calls_a_stop_is_asked_again(ask, service):
    def fault(call):
        usage = {"prompt_tokens": service.count(call.prompt), "completion_tokens": call.limit}
        choice = {"message": {"content": "Let me look. I see 1111 and"}, "finish_reason": "stop"}
        return (200, {"choices": [choice], "usage": usage}) if call.limit < 2000 else None

    service.fault = fault
    assert [(row["outcome"], row["retries"]) for row in ask(items=1).rows] == [("correct", 1)]
