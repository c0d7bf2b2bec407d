"""Tells the ways in which a call can fail apart, whichever service reports them and in whatever envelope."""

import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from poisoncurve.adapters.hosted.echo import without_echo
from poisoncurve.records import Request, Usage

FATAL = ("bad key", "no credit", "unknown model")
"""No other call would fare better."""
PASSING = ("throttled", "overloaded", "server error", "timeout", "cut short", "unreachable")
"""Worth another attempt."""
_READ = 2000
"""Characters that are read at each end of an error. Between them, some servers echo the whole prompt."""


class _Sign(NamedTuple):
    """Patterns for an error's codes, and for the words of servers that give no code."""

    kind: str
    codes: str | None
    words: str | None


_WINDOW = r"(context[ _-]?(length|window|size|limit)|(sequence|model|input|prompt)[ _]len|token limit)"
_TOO_LONG = (
    rf"maximum (context|prompt) length|{_WINDOW}.{{0,60}}(exceed|overflow|too (long|large|small))"
    rf"|(exceed|longer than|larger than|greater than).{{0,60}}{_WINDOW}"
    r"|(prompt|input|request|messages?|conversation) (is |are |was )?too long|too many (input |prompt )?tokens"
    r"|exceed the configured limit|exceeds the (available context|maximum number of tokens)|token count exceeds"
    r"|the model takes at most|tokens \+ `max_new_tokens` must be|reduce the length of the (messages|prompt)"
    r"|trying to keep the first|context (overflow|is full)|tokens to keep from the initial prompt|n_keep.{0,30}n_ctx"
)
# In order: a quota error is also a 429, and an overflow is also a 400 that names max_tokens.
_SIGNS = (
    _Sign(
        "no credit",
        r"insufficient_quota|billing_error|billing_hard_limit|credit_balance|spend_limit",
        r"credit balance is too low|(reached|exceeded) your.{0,40}(spend|api usage) limit",
    ),
    _Sign("over the per-minute limit", None, r"request too large for"),
    _Sign(
        "too long", r"context_length_exceeded|exceed_context_size|request_too_large|string_above_max_length", _TOO_LONG
    ),
    _Sign(
        "filtered",
        r"content_filter|content_policy|invalid_prompt|data_inspection_failed",
        r"content filtering|content management policy|requires moderation",
    ),
    _Sign("out of tokens", None, r"could not finish the message"),
    _Sign("bad key", r"invalid_api_key|authentication_error", r"api key not valid"),
    _Sign("unknown model", r"model_not_found|deploymentnotfound", r"not a valid model|invalid model"),
    _Sign("throttled", r"rate_limit|slow_down", None),
    _Sign("overloaded", r"overloaded", None),
)
_STATUSES = {
    401: "bad key",
    402: "no credit",
    403: "bad key",
    404: "unknown model",
    405: "unknown model",
    408: "timeout",
    409: "server error",
    413: "too long",
    429: "throttled",
    501: "rejected",
    503: "overloaded",
    529: "overloaded",
}
_POSSIBLE = {
    401: (),
    402: (),
    422: ("too long", "filtered"),
    429: ("no credit", "over the per-minute limit"),
}
"""Under these statuses, a message's words can show only these kinds."""
_CODE_FIELDS = ("type", "code", "error_code", "error_type", "status", "reason")
_ECHO_FIELDS = ("input", "body", "request", "messages", "prompt", "flagged_input")


class Fault(Exception):
    """`wait` is what the server asked for, in seconds. `begun` says that the service may have billed the work."""

    def __init__(
        self, kind: str, message: str, *, wait: float | None = None, begun: bool = False, usage: Usage | None = None
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.message = message
        self.wait = wait
        self.begun = begun
        self.usage = usage
        self.parameter = ""
        self.status: int | None = None
        self.codes = ""
        """With `status`, what the server's error had besides words."""

    def discount_echo(self, request: Request) -> None:
        """Takes out of the message what it repeats of the request, and classes the fault by the rest."""
        prompt = f"{request.system}\n{request.prompt}"
        self.message = without_echo(self.message, prompt)
        if self.status is not None:
            self.kind = _kind(self.status, self.codes, self.message, prompt)


def classify(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Fault:
    """The fault that an error body describes. Under a status of 200 it may carry a status of its own."""
    error = body[0] if isinstance(body, list) and body else body
    while isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    error = _without_echo_fields(error)
    fields = error if isinstance(error, dict) else {"message": error}
    codes = " ".join(_codes(fields)).lower()
    said = [str(fields[name]) for name in ("error", "message", "detail", "metadata") if fields.get(name)]
    message = both_ends(": ".join(said) or str(error or f"HTTP {status}"))

    inside_a_success = status < 300
    if inside_a_success:
        status = _inner_status(fields.get("code"), codes)
    kind = _kind(status, codes, message)
    begun = kind == "out of tokens" or (inside_a_success and kind in PASSING)
    fault = Fault(kind, message, wait=_wait(headers or {}), begun=begun)
    fault.parameter = str(fields.get("param") or "")
    fault.status = status
    fault.codes = codes
    return fault


def both_ends(message: str) -> str:
    """A message, less its middle if it is long."""
    return message if len(message) <= 2 * _READ else f"{message[:_READ]} ... {message[-_READ:]}"


def _kind(status: int, codes: str, message: str, prompt: str = "") -> str:
    for sign in _SIGNS:
        if sign.codes and re.search(sign.codes, codes):
            return sign.kind
        possible = status not in _POSSIBLE or sign.kind in _POSSIBLE[status]
        if possible and _says(message, sign, prompt):
            return sign.kind
    return _STATUSES.get(status) or ("server error" if status >= 500 else "rejected")


def _says(message: str, sign: _Sign, prompt: str) -> bool:
    if sign.words and re.search(sign.words, message, re.I):
        return True
    # A gateway quotes its provider's code in the message. A single word may as well come from the prompt.
    quoted = re.search(sign.codes, message, re.I) if sign.codes else None
    return quoted is not None and quoted[0].lower() not in prompt.lower()


def _inner_status(code: Any, codes: str) -> int:
    if isinstance(code, int) and code >= 400:
        return code
    return 400 if "invalid_request" in codes else 500


def _without_echo_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_echo_fields(inner) for name, inner in value.items() if name not in _ECHO_FIELDS}
    if isinstance(value, list):
        return [_without_echo_fields(inner) for inner in value]
    return value


def _codes(value: Any) -> Iterator[str]:
    """The codes in an error, at any depth. A code is one word."""
    if isinstance(value, list):
        for inner in value:
            yield from _codes(inner)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name in _CODE_FIELDS and isinstance(inner, str) and " " not in inner:
                yield inner
            yield from _codes(inner)


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d*)?", headers.get(name, "")):
            return float(headers[name]) / unit
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    except ValueError:
        return None
