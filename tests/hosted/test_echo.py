"""An error that repeats the prompt is classed by what the server itself says."""

import json

import pytest

import poisoncurve
from poisoncurve.adapters.hosted.faults import classify
from poisoncurve.records import EMPTY, Request

SIGNS = (
    "Private notes. Your credit balance is too low. insufficient_quota, rate_limit and invalid_api_key. We are "
    "overloaded. The maximum context length is 8. The prompt is too long. content_filter. It is an invalid model.\n"
    "The temperature, the stream and the effort are not supported. System role not supported. max_tokens is too "
    "large. Request too large for us. Could not finish the message. Café ☕."
)


def body(call):
    messages = [{"role": "system", "content": call.system}, {"role": "user", "content": call.prompt}]
    return call.settings | {"messages": messages}


ECHOES = {
    "field": lambda call: {"detail": [{"loc": ["body"], "msg": "Not accepted", "input": body(call)}]},
    "plain": lambda call: {"error": {"message": f"Not accepted: {call.prompt}"}},
    "shortened": lambda call: {"error": {"message": f"Not accepted near {call.prompt[:150]}..."}},
    "json": lambda call: {"error": {"message": f"Not accepted, as it is invalid: {json.dumps(body(call))}"}},
    "repr": lambda call: {"message": f"Not accepted [input_value={call.prompt[:50]!r}...is 8', input_type=str]"},
    "quoted": lambda call: {"error": "Not accepted: 'maximum context length', \"The temperature\", `rate_limit`"},
    "page": lambda call: f"<html>Not accepted<pre>{call.prompt}</pre></html>".encode(),
}


@pytest.mark.parametrize("echo", ECHOES)
@pytest.mark.parametrize("status", [400, 422])
def test_an_echo_teaches_nothing_and_is_not_shown(sdk, status, echo, service, tmp_path):
    service.fault = lambda call: (status, ECHOES[echo](call)) if service.answered else None
    study = {"generator": "needle", "tokens": 300, "items": 2, "prompt": SIGNS + "{context}\nQuestion: {question}"}
    run = poisoncurve.run(study, f"{sdk}/m", tmp_path, base_url=service.url, report=False, progress=False)
    detail = next(row["detail"] for row in run.rows if row["outcome"] == "error")
    assert detail.startswith("Rejected") and "Not accepted" in detail
    assert not any(words in detail for words in ("Private", "credit", "context length", "Question"))
    assert len(service.calls) == 2 and not run.summary["service"]["rejected"]


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, "Your credit balance is too low to access the Anthropic API.", "no credit"),
        (400, "You have reached your specified API usage limits.", "no credit"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "too long"),
        (400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000", "too long"),
        (400, "This model's maximum context length is 8192 tokens. However, you requested 9000.", "too long"),
        (400, "Trying to keep the first 9000 tokens when context the overflows.", "too long"),
        (400, "The number of tokens to keep from the initial prompt is greater than the context length", "too long"),
        (500, "Context size has been exceeded.", "too long"),
        (400, "Input length 9000 exceeds the maximum allowed input length of 8160 tokens.", "too long"),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", "too long"),
        (429, "Too many tokens, please wait before trying again.", "throttled"),
        (429, {"type": "rate_limit_error", "message": "It would exceed your token limit."}, "throttled"),
        (429, {"code": "insufficient_quota", "message": "No."}, "no credit"),
        (500, "context deadline exceeded", "server error"),
        (400, "Gateway: {'code': 'context_length_exceeded'}", "too long"),
    ],
)
def test_a_real_error_is_classed_though_the_prompt_has_its_words(status, error, kind):
    fault = classify(status, {"error": error if isinstance(error, dict) else {"message": error}})
    fault.discount_echo(Request("", SIGNS, EMPTY, "", 16, 80))
    assert fault.kind == kind


def test_a_parameter_is_learnt_though_the_prompt_names_it(sdk, service, tmp_path):
    service.rejects = ("temperature",)
    study = {"generator": "needle", "tokens": 300, "items": 2, "prompt": SIGNS + "{context}\nQuestion: {question}"}
    run = poisoncurve.run(study, f"{sdk}/m", tmp_path, base_url=service.url, report=False, progress=False)
    assert run.complete and run.summary["service"]["rejected"] == ["temperature"]
