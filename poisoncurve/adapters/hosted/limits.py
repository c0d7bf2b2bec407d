"""How many output tokens a call asks for: generous room, fitted to what the model and its window allow."""

import math
import re

from poisoncurve.adapters.hosted.meter import FRAME, Meter
from poisoncurve.records import Request

RETRY_TOKENS = 16_384
_LEAST_ROOM = 32
"""Less room than this is not worth another attempt."""
_LEAST_LIMIT = 16
_SAME_LENGTH = 0.98
_COUNT_MARGIN = 1.01


class OutputLimits:
    """Safe to use from many threads."""

    def __init__(self, meter: Meter, window: int | None) -> None:
        self.meter = meter
        self.window = window
        self._by_length: dict[int, int] = {}
        """For prompts of at least so many tokens, the limit to try, since a higher one did not fit."""

    def least(self, request: Request) -> int:
        """The limit below which the request is not worth sending. A retry's `max_tokens` is all room."""
        return min(request.max_tokens, _LEAST_LIMIT) if request.purpose == "retry" else request.max_tokens

    def of(self, request: Request, ours: int) -> int:
        """The limit to send with a request whose messages have `ours` tokens by the study's count."""
        limit = request.max_tokens if request.purpose == "retry" else request.max_tokens + self.meter.room
        if self.window:
            prompt = math.ceil(ours * self.meter.ratio * _COUNT_MARGIN) + FRAME
            limit = min(limit, self.window - prompt)
        for length, fitting in self._by_length.items():
            if request.tokens >= length * _SAME_LENGTH:
                limit = min(limit, fitting)
        limit = max(limit, self.least(request))
        return min(limit, self.meter.lessons.output_limit or limit)

    def fit_window(self, request: Request, refused: int, batch: bool) -> bool:
        """Takes note that the prompt and the limit `refused` were too long. Says whether a lower one is left to try.

        A round of batches may take hours, so there all the room goes at once.
        """
        least = self.least(request)
        if refused <= least:
            return False
        lower = least if batch and request.purpose != "retry" else self._halved(refused, least)
        lower = min(lower, self._by_length.get(request.tokens, lower))
        self._by_length = self._by_length | {request.tokens: lower}
        return True

    def fit_model(self, request: Request, refused: int, message: str) -> bool:
        """Takes note that `refused` is above the model's output limit. Says whether a lower one is left to try."""
        numbers = [int(number.replace(",", "")) for number in re.findall(r"\b\d{1,3},\d{3}\b|\b\d{2,7}\b", message)]
        # An output limit is a round number. Others, such as an HTTP status or a date, are not one.
        stated = [number for number in numbers if 0 < number < refused and (number % 64 == 0 or number % 500 == 0)]
        if not stated:
            return self.fit_window(request, refused, batch=False)
        lessons = self.meter.lessons
        lessons.output_limit = min(max(stated), lessons.output_limit or refused)
        return True

    @staticmethod
    def _halved(limit: int, least: int) -> int:
        room = (limit - least) // 2
        return least + room if room >= _LEAST_ROOM else least
