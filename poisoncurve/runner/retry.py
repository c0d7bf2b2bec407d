"""Asks again, once and with more room, when a reply is cut off before its final answer."""

from collections.abc import Generator
from dataclasses import replace
from typing import TypeVar

from poisoncurve.adapters import Model
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.evaluators.replies.declarations import declaration
from poisoncurve.records import Reply, Request
from poisoncurve.thinking import visible

T = TypeVar("T")

_LEAST_GAIN = 1.25
"""A long prompt is not sent again for hardly more room than it had."""


def with_retries(dialogue: Generator[Request, Reply, T], model: Model) -> Generator[Request, Reply, T]:
    """The same dialogue, which is sent the second reply in place of one that was cut off."""
    try:
        request = next(dialogue)
        while True:
            reply = yield request
            room = _more_room(request, reply, model) if _is_unfinished(request, reply) else None
            if room:
                reply = yield replace(request, max_tokens=room, purpose="retry")
            request = dialogue.send(reply)
    except StopIteration as end:
        return end.value


def _is_unfinished(request: Request, reply: Reply) -> bool:
    if reply.stop != "length":
        return False
    if request.purpose == "follow-up":
        declared = declaration(visible(reply.text))
        return declared is None or not declared.rest
    if request.instance is None or "stage" in request.instance.facts:  # what it writes is no answer to judge
        return True
    verdict = judge(reply, request.instance)
    return verdict.correct is None or verdict.certainty != "settled"


def _more_room(request: Request, reply: Reply, model: Model) -> int | None:
    """The `max_tokens` of the second try. It follows from what is stored, so a later run asks for the same."""
    had = max(request.max_tokens, reply.usage.output)
    room = model.retry_tokens
    if room is None:
        if reply.received is None:  # an earlier release stored it, and its prompt is bought again only on request
            return None
        room = max(model.usual_retry_tokens, 2 * had)
    if model.window:
        prompt = reply.usage.prompt or request.tokens
        room = min(room, model.window - prompt)
    return room if room >= _LEAST_GAIN * had else None
