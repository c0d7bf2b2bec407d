"""Replies and errors as each service spells them."""

import json
from typing import Any, NamedTuple

from benchmarks.service.state import Answer, Call, Service


class Response(NamedTuple):
    """A list of objects is a stream. `missing` bytes are promised and never sent."""

    status: int
    body: dict[str, Any] | list[dict[str, Any]] | bytes
    headers: tuple[tuple[str, str], ...] = ()
    missing: int = 0


# For OpenAI and then Anthropic: status, type, code, message.
_ERRORS: dict[str, tuple[tuple[int, str, str | None, str], ...]] = {
    "throttled": (
        (429, "requests", "rate_limit_exceeded", "Rate limit reached."),
        (429, "rate_limit_error", None, "This request would exceed your rate limit."),
    ),
    "overloaded": ((503, "server_error", "server_is_overloaded", "Busy."), (529, "overloaded_error", None, "Busy.")),
    "server error": ((500, "server_error", None, "It broke."), (500, "api_error", None, "It broke.")),
    "bad key": (
        (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided: {key}."),
        (401, "authentication_error", None, "Invalid key {key}"),
    ),
    "no credit": (
        (429, "insufficient_quota", "credit_balance_exhausted", "You exceeded your current quota."),
        (402, "billing_error", None, "Add funds."),
    ),
    "unknown model": (
        (404, "invalid_request_error", "model_not_found", "The model does not exist."),
        (404, "not_found_error", None, "model: none"),
    ),
    "too long": (
        (400, "invalid_request_error", "context_length_exceeded", "This model's maximum context length is 8 tokens."),
        (400, "invalid_request_error", None, "prompt is too long: 9 tokens > 8 maximum"),
    ),
    "over the limit": ((429, "tokens", "rate_limit_exceeded", "Request too large for this model on tokens per min."),),
    "filtered prompt": ((400, "invalid_request_error", "content_filter", "The prompt was filtered."),),
    "no room": ((400, "invalid_request_error", None, "Could not finish the message because max_tokens was reached."),),
    "invalid": ((400, "invalid_request_error", None, "Something else is wrong."),),
}


def error(api: str, status: int, kind: str, code: str | None, message: str, parameter: str | None = None) -> Response:
    if api == "openai":
        return Response(status, {"error": {"message": message, "type": kind, "param": parameter, "code": code}})
    return Response(status, {"type": "error", "error": {"type": kind, "message": message}})


def failure(service: Service, api: str, fault: str, key: str = "") -> Response:
    status, kind, code, message = _ERRORS[fault][0 if api == "openai" else -1]
    wait = (("retry-after-ms", f"{service.retry_after * 1000:.0f}"),) if status == 429 or status >= 500 else ()
    return error(api, status, kind, code, message.format(key=key))._replace(headers=wait)


def respond(service: Service, call: Call, crowded: bool = False) -> Response:
    if service.keeps_calls:
        service.calls.append(call)
    for name in service.rejects:
        if name in call.settings:
            return error(call.api, 400, "invalid_request_error", None, f"Unsupported parameter: '{name}'.", name)
    fault = "throttled" if crowded else service.fault(call)
    if service.window and service.count(call.system + call.prompt) + call.limit > service.window:
        fault = "too long"
    if isinstance(fault, tuple):
        return Response(*fault)
    if fault in _ERRORS:
        return failure(service, call.api, fault)
    if fault == "error in 200":
        return Response(200, {"error": {"code": 502, "message": "The provider failed."}})
    if fault == "page in 200":
        return Response(200, b"<html>Sign in to use this network</html>")
    answer = service.work(call)
    if fault in ("refused", "filtered reply"):
        answer = answer._replace(ending=fault, text="I will not." if fault == "refused" else answer.text[:2])
    origin = {"model": service.model} | ({"provider": service.provider} if service.provider else {})
    spell = _chat if call.api == "openai" else _message
    whole, events = spell(answer, service.reports_usage(call), origin)
    if fault == "connection drops":
        return Response(200, events[:-2], missing=100)
    if fault in ("error in stream", "stream ends early"):
        broken = [failure(service, call.api, "server error").body] if fault == "error in stream" else []
        return Response(200, [*events[:-2], *broken])
    return Response(200, events if call.settings.get("stream") else whole)


def encode(response: Response) -> tuple[bytes, str]:
    """The body and its content type."""
    body = response.body
    if isinstance(body, bytes):
        return body, "text/html" if body.startswith(b"<") else "application/binary"
    if isinstance(body, dict):
        return json.dumps(body).encode(), "application/json"
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in body]
    text = "".join(f"{name}data: {json.dumps(e, ensure_ascii=False)}\n\n" for name, e in zip(names, body, strict=True))
    return (text + ("" if any(names) or response.missing else "data: [DONE]\n\n")).encode(), "text/event-stream"


def _chat(answer: Answer, counted: bool, origin: dict[str, str]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    prompt = answer.fresh + answer.read + answer.written
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": answer.output,
        "total_tokens": prompt + answer.output,
        "prompt_tokens_details": {"cached_tokens": answer.read, "cache_write_tokens": answer.written},
        "completion_tokens_details": {"reasoning_tokens": answer.thinking},
    }
    field = "refusal" if answer.ending == "refused" else "content"
    reason = {"refused": "stop", "filtered reply": "content_filter"}.get(answer.ending, answer.ending)
    head = {"id": "chatcmpl-1", "created": 1} | origin
    message = {"role": "assistant", "content": None, field: answer.text}
    whole = head | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": reason}]}
    steps = [({"role": "assistant"}, None), ({field: answer.text[:2]}, None), ({field: answer.text[2:]}, None)]
    head |= {"object": "chat.completion.chunk"}
    events = [head | {"choices": [{"index": 0, "delta": d, "finish_reason": r}]} for d, r in [*steps, ({}, reason)]]
    counts = {"usage": usage if counted else None}
    return whole | counts, [*events, head | {"choices": []} | counts]


def _message(answer: Answer, counted: bool, origin: dict[str, str]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    usage = {
        "input_tokens": answer.fresh,
        "cache_read_input_tokens": answer.read,
        "cache_creation_input_tokens": answer.written,
        "output_tokens": answer.output,
    }
    usage = usage if counted else {}
    reason = {"stop": "end_turn", "length": "max_tokens"}.get(answer.ending, "refusal")
    thought = [{"type": "thinking", "thinking": "Perhaps 1111.", "signature": "s"}] * bool(answer.thinking)
    head = {"id": "msg_1", "type": "message", "role": "assistant"} | origin
    blocks = [*thought, {"type": "text", "text": answer.text}]
    events: list[dict[str, Any]] = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, block in enumerate(blocks):
        kind = block["type"]
        events.append({"type": "content_block_start", "index": index, "content_block": block | {kind: ""}})
        for piece in (block[kind][:2], block[kind][2:]):
            events.append(
                {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: piece}}
            )
        events.append({"type": "content_block_stop", "index": index})
    events.append(
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": answer.output}}
    )
    return head | {"content": blocks, "stop_reason": reason, "usage": usage}, [*events, {"type": "message_stop"}]
