"""Learns from a reply or a rejection how this endpoint must be asked."""

import json
import re
import threading

from poisoncurve.adapters.hosted.dialect import Completion, Dialect
from poisoncurve.adapters.hosted.faults import Fault
from poisoncurve.adapters.hosted.limits import OutputLimits
from poisoncurve.adapters.hosted.meter import Meter
from poisoncurve.adapters.hosted.order import Order
from poisoncurve.errors import RunError
from poisoncurve.records import Request
from poisoncurve.thinking import visible

SYSTEM = "system"
"""Stands among the rejected parameters for the system message, and in `sent` for its folding."""

_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecogni|extra|permitted|max_completion_tokens", re.I)
_NAMES_THE_LIMIT = re.compile(r"max[_ ]?(\w+[_ ]?)?tokens|(output|completion) (token|limit)", re.I)
_TOO_HIGH = re.compile(r"too (large|high|big)|at most|less.than|greater|above|exceed|maximum|range|between|[<>]", re.I)
_NAMES_THE_SYSTEM_MESSAGE = re.compile(
    r"""(system|developer)[ _-](role|message|prompt|instruction)|role\b.{0,60}\bsystem\b|['"`]system['"`]|^ ?system:""",
    re.I,
)
_NOT_TAKEN = re.compile(r"support|allow|accept|enabled|permitted|invalid|unexpected|unknown|unrecogni|must be", re.I)
_ONLY_TWO_ROLES = re.compile(r"roles must alternate|(only|should be|must be)\W+user\W+(and|or)\W+assistant", re.I)


class Adjuster:
    """Safe to use from many threads."""

    def __init__(self, dialect: Dialect, meter: Meter, limits: OutputLimits) -> None:
        self.dialect = dialect
        self.meter = meter
        self.limits = limits
        self.streams = dialect.endpoint.official or meter.lessons.replies > 0
        """Whether the endpoint is known to stream a reply with its usage."""
        self._lock = threading.Lock()

    def learns(self, request: Request, order: Order, result: Completion | Fault) -> bool:
        """Whether the result shows a better way to ask, so that the request should go again."""
        if isinstance(result, Completion):
            return self._from_completion(request, order, result)
        if result.kind == "too long" and not result.begun:
            return self.limits.fit_window(request, order.limit, order.batch)
        # A chat template's complaint often comes as a server error.
        if result.kind in ("rejected", "server error") and _refuses_system_message(result.message):
            return bool(request.system) and SYSTEM not in order.sent and self.reject(SYSTEM)
        if result.kind != "rejected":
            return False
        complaint = f"{result.parameter} {result.message}"
        if _NAMES_THE_LIMIT.search(complaint) and _TOO_HIGH.search(complaint):
            return self.limits.fit_model(request, order.limit, result.message)
        return self._from_rejected_parameter(order, complaint, result.message)

    def reject(self, parameter: str) -> bool:
        """Leaves `parameter` out of all later calls. Gives True, as there is then a better way to ask."""
        with self._lock:
            self.meter.lessons.rejected = sorted({*self.meter.lessons.rejected, parameter})
        return True

    def _from_completion(self, request: Request, order: Order, done: Completion) -> bool:
        starved = done.stop == "length" and (done.thought or not visible(done.text)) and not done.blank
        if starved or done.thought:
            self.meter.lessons.thinks = True
        if "stream" in order.sent and not self.streams and done.text and done.usage is None:
            return self.reject("stream")  # a reply that is not streamed may have the count
        return starved and request.purpose != "retry" and self.meter.room > order.room

    def _from_rejected_parameter(self, order: Order, complaint: str, message: str) -> bool:
        name = self._first_named(order, complaint)
        if name is None or (name == "max_tokens" and not _UNSUPPORTED.search(complaint)):
            return False
        if name in ("effort", "thinking") or (name == "temperature" and self.dialect.options.temperature):
            setting = "temperature" if name == "temperature" else "effort"
            raise RunError(f"{self.dialect.name} rejects -M {setting}: {self.dialect.endpoint.quote(message)}")
        if name in self.dialect.signs_of_thinking:
            self.meter.lessons.thinks = True
        return name in order.sent and self.reject(name)

    def _first_named(self, order: Order, complaint: str) -> str | None:
        """Of the parameters that were sent, the one that the complaint names first."""
        sent = json.dumps(order.sent)
        places = {}
        for name in (*self.dialect.optional, "effort", "thinking"):
            named = re.search(rf"(?<![a-z]){name}(ing)?\b", complaint, re.I)
            if named and name in sent:
                places[name] = named.start()
        return min(places, key=places.__getitem__, default=None)


def _refuses_system_message(message: str) -> bool:
    if _ONLY_TWO_ROLES.search(message):
        return True
    return bool(_NAMES_THE_SYSTEM_MESSAGE.search(message) and _NOT_TAKEN.search(message))
