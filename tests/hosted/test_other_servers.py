"""Compatible servers that do less than the services they imitate, or say it differently."""

import pytest

from benchmarks.service.state import look_up


def chat(content, reason, usage=None):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": reason}], "usage": usage}


@pytest.mark.parametrize(
    "response",
    [
        (400, {"error": "Streaming is not supported."}),
        (422, {"detail": "Bad request"}),
        (501, b"<html>Not implemented</html>"),
        (500, b""),
        "stream ends early",
    ],
    ids=str,
)
def test_a_server_that_cannot_stream(sdk, response, ask, service):
    service.fault = lambda call: response if call.settings.get("stream") else None
    assert all(row["correct"] for row in ask(sdk, {"retries": 1}).rows)
    service.calls = []
    assert ask(sdk, {"retries": 1, "spot_check": False}, items=6).complete and len(service.calls) == 2


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (chat("1", None), "wrong"),
        (chat("1", "STOP"), "wrong"),
        (chat([{"type": "text", "text": "1"}], "eos_token"), "wrong"),
        (chat("", "stop", {"prompt_tokens": 340}), "error"),
        (chat("", "stop", {"prompt_tokens": 0}), "error"),
        (chat(None, None), "error"),
        (chat("1", "content_filter: OTHER"), "error"),
        (chat("1", "abort"), "error"),
        (chat("1", "stop", {"prompt_tokens": "many"}), "error"),
        ((200, {"choices": []}), "error"),
        ((200, b"null"), "error"),
        ((200, b""), "error"),
        ((200, b"no gzip", [("Content-Encoding", "gzip")]), "error"),
    ],
    ids=str,
)
def test_only_an_answer_is_scored(response, outcome, ask, service):
    service.fault = lambda call: response
    assert ask(options={"retries": 0}, items=1).rows[0]["outcome"] == outcome


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
@pytest.mark.parametrize("text", ["", " \n", "<think>It is 4605.</think>\n"], ids=repr)
def test_a_blank_reply_is_neither_scored_nor_stored(sdk, text, batch, ask, service):
    service.answer = lambda prompt: text if len(prompt) > 4000 else look_up(prompt)
    run = ask(sdk, tokens="300,1500", batch=batch)
    assert {(row["condition"]["tokens"], row["outcome"]) for row in run.rows} == {(300, "correct"), (1500, "error")}
    assert run.rows[-1]["detail"].startswith("Empty") and run.summary["spent_now"] == pytest.approx(service.bill)
    service.answer = look_up
    assert all(row["correct"] for row in ask(sdk, tokens="300,1500", batch=batch).rows)


def test_many_blanks_at_one_length_do_not_stop_the_others(ask, service):
    service.answer = lambda prompt: "" if len(prompt) > 1600 else look_up(prompt)
    assert not ask(tokens="300,450", items=110, share=110, decoys=3, concurrency=1).summary["stopped"]


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 340, "completion_tokens": 3}], ids=["no usage", "usage"])
@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_an_answer_among_the_thinking_is_unanswered_with_the_cause(field, usage, ask, service):
    def only_thinks(call):
        message = {"content": None, field: look_up(call.prompt)}
        return 200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}

    service.fault = only_thinks
    rows = ask().rows
    assert {row["outcome"] for row in rows} == {"error"} and "reasoning_content" in rows[0]["detail"]


def test_a_refusal_with_no_text_is_still_the_models_answer(ask, service):
    service.fault = lambda call: (200, {"content": [], "stop_reason": "refusal", "usage": {"input_tokens": 340}})
    assert {row["outcome"] for row in ask("anthropic").rows} == {"refused"}


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "System role not supported"),
        (500, "jinja2.exceptions.TemplateError: Conversation roles must alternate user/assistant/user/assistant/..."),
        (400, "Developer instruction is not enabled for models/gemma-3-27b-it"),
        (400, "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
        (422, "Only user and assistant roles are supported!"),
        (400, "system: Extra inputs are not permitted"),
    ],
)
def test_a_system_message_that_is_not_taken_is_folded_in(sdk, status, message, ask, service, tmp_path):
    plain = ask(sdk, out=tmp_path / "plain")
    system, prompt = service.calls[0].system, service.calls[0].prompt
    service.calls = []
    service.fault = lambda call: (status, {"error": {"message": message}}) if call.system else None
    folded = ask(sdk)
    assert service.calls[1].prompt == f"{system}\n\n{prompt}" and len(service.calls) == 1 + 4
    for key in ("instance", "prompt_hash", "outcome"):
        assert [row[key] for row in folded.rows] == [row[key] for row in plain.rows]
    assert "folded" in folded.summary["sent"][0]["parameters"]["system"]
    assert "no system message" in folded.summary["caveats"][0] and not plain.summary["caveats"]
    assert ask(sdk, items=6).complete and sum(bool(call.system) for call in service.calls) == 1
