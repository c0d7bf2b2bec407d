"""What calls will cost, what they may cost at worst, and what they have cost."""

import math
import threading
from dataclasses import dataclass, field
from typing import Literal

from poisoncurve.adapters.hosted import prices
from poisoncurve.adapters.hosted.options import HostedOptions
from poisoncurve.errors import InputError, RunError
from poisoncurve.records import Usage

Caching = Literal["none", "write", "read"]

ASK_ABOVE = 5.0
"""Dollars that a run may spend unasked."""
FRAME = 16
"""Tokens that a chat template usually adds."""
SHORTEST_MEASURED = 200
"""In a shorter prompt, the chat template hides the ratio of two tokenizers."""
LEAST_PLAUSIBLE_RATIO = 0.6

_PLAIN_ROOM = 1024
_THINKING_ROOM = 8192
_ROOM_BY_EFFORT = {"high": 16_384, "xhigh": 32_768, "max": 32_768}
_MOST_GROWN_ROOM = 16_384
_USUAL_THINKING = 500
_UNMEASURED_RATIO = 2.0
_RATIO_MARGIN = 1.05
_OUTPUT_MARGIN = 2
_OVERRUN = 1.5
_SURPRISE_TOKENS = 16_384
"""Live calls go together only if each could overrun its limit by this much, and they would still fit the cap."""


def rung(tokens: int) -> int:
    """The least of 1K, 2K, 4K and so on that holds `tokens`."""
    return 1000 << (max(tokens - 1, 0) // 1000).bit_length()


def prompt_tokens(usage: Usage | None) -> int:
    """The server's count of a whole prompt, or 0 if it gave none."""
    return usage.prompt if usage else 0


class CapReached(RunError):
    def __init__(self, cap: float, cause: str = "") -> None:
        super().__init__(
            f"Stopped at the cap of ${cap:,g}{cause}. Run again, with this --max-cost or another, to continue."
        )


@dataclass
class Lessons:
    """What an endpoint has shown of itself. It is kept with the replies, so that it is learnt once."""

    rejected: list[str] = field(default_factory=list)
    thinks: bool = False
    writes_unasked: bool = False
    """It has billed a cache write for a prompt that was not marked."""
    ratios: dict[str, float] = field(default_factory=dict)
    """The server's count over ours, the lowest that is known to be whole in each octave of prompt length."""
    highest_ratio: float = 0.0
    our_tokens: int = 0
    their_tokens: int = 0
    replies: int = 0
    output_tokens: int = 0
    longest_finished: int = 0
    """The most output tokens of a reply that ended by itself."""
    longest_overrun: int = 0
    """The most output tokens of a reply that went past its limit."""
    output_limit: int = 0
    """The most output tokens that the model allows, if the server has said."""
    bytes_per_token: float = 0.0
    """For each of our tokens, the most bytes in a prompt that the server gave no count of."""
    proofs: list[list[int]] = field(default_factory=list)
    """Our count and the server's, of prompts that a probe has shown to be whole."""
    finds_markers: bool | None = None
    """Whether the model lists the markers in a short prompt. None until it is asked."""

    def tally(self, ours: int, theirs: int, output: int) -> None:
        self.our_tokens += ours
        self.their_tokens += max(theirs - FRAME, 1)
        self.replies += 1
        self.output_tokens += output


class Meter:
    """Every attempt holds its worst cost while it is out, so the cap holds whatever runs at once or is retried."""

    def __init__(self, price: prices.Price | None, options: HostedOptions, local: bool, guessed_ratio: float) -> None:
        self.price = price
        self.options = options
        self.guessed_ratio = guessed_ratio
        self.lessons = Lessons()
        self.shortest_cached = 1024
        self.obeys_limit = False
        """Whether the service is documented never to write past the output limit."""
        self._local = local
        self._changed = threading.Condition()
        self.open(None)

    def open(self, cap: float | None) -> None:
        """Starts a run. `doubtful` is the most that calls without usage can have cost beyond what is in `billed`."""
        if cap is not None and self.price is None:
            raise InputError(
                "--max-cost needs a price, and none is known for this model. State one with -M price=IN,OUT, in "
                "dollars per million tokens, or with -M price=0 for a free server."
            )
        self.cap = math.inf if cap is None else cap
        self.estimate = math.inf
        self.billed = self.doubtful = self._held = 0.0
        self._holders = 0

    @property
    def free(self) -> bool:
        """Whether the price is nothing. An unpriced model is taken for free on this machine only."""
        if self.price is None:
            return self._local
        return not self.price.of(Usage(input=1000, output=1000), False)

    @property
    def used(self) -> float:
        return self.billed + self.doubtful

    @property
    def thinking_room(self) -> int:
        """The room for a model that thinks, as stated or by its effort. It is 0 for a model not known to think."""
        options = self.options
        if options.thinking_tokens is not None:
            return options.thinking_tokens
        if self.lessons.thinks or options.effort not in (None, "none"):
            return _ROOM_BY_EFFORT.get(options.effort or "", _THINKING_ROOM)
        return 0

    @property
    def room(self) -> int:
        """Output tokens that a call gets on top of its `max_tokens`. Unless stated, they grow with the replies."""
        if self.options.thinking_tokens is not None:
            return self.options.thinking_tokens
        room = self.thinking_room or _PLAIN_ROOM
        while room < min(2 * self.lessons.longest_finished, _MOST_GROWN_ROOM):
            room *= 2
        return room

    @property
    def ratio(self) -> float:
        """The service's tokens for each of ours."""
        lessons = self.lessons
        return lessons.their_tokens / lessons.our_tokens if lessons.our_tokens else self.guessed_ratio

    @property
    def counts_by_bytes(self) -> bool:
        """Whether the server answers without counts, so that only a prompt's bytes bound its tokens."""
        return bool(self.lessons.bytes_per_token) and not self.lessons.highest_ratio

    def expected(self, tokens: int, max_tokens: int, caching: Caching = "none", question: int = 0) -> Usage:
        """The likely usage of a prompt of `tokens` of ours, of which `question` come after the haystack."""
        lessons = self.lessons
        if lessons.replies:
            output = round(lessons.output_tokens / lessons.replies)
        else:
            output = math.ceil(max_tokens / 4) + min(self.thinking_room, _USUAL_THINKING)
        total = round(tokens * self.ratio) + FRAME
        prefix = total - round(question * self.ratio)
        if caching == "none" or prefix < self.shortest_cached:
            return Usage(input=total, output=output)
        if caching == "read":
            return Usage(input=total - prefix, cache_read=prefix, output=output)
        return Usage(input=total - prefix, cache_write=prefix, output=output)

    def cost(self, usage: Usage, batch: bool) -> float:
        """Dollars, or 0 for an unpriced model, which cannot have a cap."""
        return self.price.of(usage, batch) if self.price else 0.0

    def worst(
        self,
        tokens: int,
        max_tokens: int,
        shared: bool,
        batch: bool,
        ratio: float | None = None,
        room: int | None = None,
    ) -> float:
        """The cost if the cache misses and the reply takes all its room.

        `ratio` is the server's tokens for each of ours, by default the highest that is to be feared. `room` is by
        default what calls now get.
        """
        lessons = self.lessons
        ratio = ratio or (lessons.highest_ratio or lessons.bytes_per_token) * _RATIO_MARGIN or _UNMEASURED_RATIO
        prompt = math.ceil(tokens * ratio) + 4 * FRAME
        limit = max_tokens + (self.room if room is None else room)
        output = max(limit, _OUTPUT_MARGIN * lessons.longest_overrun)
        uncached = self.cost(Usage(input=prompt, output=output), batch)
        # An endpoint that takes no cache options may write every prompt to its cache.
        optionless = "prompt_cache_options" in lessons.rejected or not self.options.cache
        if shared or optionless or lessons.writes_unasked:
            return max(uncached, self.cost(Usage(cache_write=prompt, output=output), batch))
        return uncached

    def observe_input(self, ours: int, theirs: int) -> None:
        """Takes the server's count of a prompt. A count that is low enough to be of a cut prompt bounds nothing."""
        ratio = (theirs - FRAME) / max(ours, 1)
        if ours >= SHORTEST_MEASURED and ratio >= LEAST_PLAUSIBLE_RATIO:
            with self._changed:
                self.lessons.highest_ratio = max(self.lessons.highest_ratio, ratio)

    def observe_bytes(self, bytes_per_token: float) -> None:
        """Takes the size of a prompt that the server gave no count of."""
        with self._changed:
            self.lessons.bytes_per_token = max(self.lessons.bytes_per_token, bytes_per_token)

    def observe_output(self, tokens: int, limit: int) -> None:
        """Takes the length of a reply, which a server that ignores `limit` bills in full."""
        if tokens > limit + FRAME:
            with self._changed:
                self.lessons.longest_overrun = max(self.lessons.longest_overrun, tokens)

    def keep_to_estimate(self, coming: float = 0.0) -> None:
        """Stops a run that has no cap, once it proves much dearer than the estimate on which it was let through."""
        if self.billed + coming > max(ASK_ABOVE, _OVERRUN * self.estimate):
            raise RunError(
                f"Stopped after ${self.billed:,.2f}: the run is proving much dearer than its estimate of "
                f"${self.estimate:,.2f}, as when a model thinks or a cache misses. To continue, add --max-cost USD."
            )

    def hold(self, amount: float, wait: bool = True) -> bool:
        """Sets `amount` aside, if need be once other calls have settled. Raises if it can never fit."""
        with self._changed:
            self.keep_to_estimate()
            # A batch cannot wait for the calls before it, and each further round may take hours.
            while amount and self.used + self._held + amount + (self._surprise() if wait else 0) > self.cap:
                if not self._holders:
                    raise CapReached(self.cap, f": the next call could cost ${amount:,.4f}")
                if not wait:
                    return False
                self._changed.wait()
            self.commit(amount)
            return True

    def _surprise(self) -> float:
        """The dollars to keep free if one more call joins those that are out."""
        if self.obeys_limit or not self._holders:
            return 0.0
        return (self._holders + 1) * self.cost(Usage(output=_SURPRISE_TOKENS), False)

    def commit(self, amount: float) -> None:
        """Sets `amount` aside whatever the cap, as for a batch that an earlier run has submitted."""
        with self._changed:
            self._held += amount
            self._holders += 1

    def settle(self, held: float, billed: float = 0.0, doubtful: float = 0.0) -> None:
        with self._changed:
            self._held -= held
            self._holders -= 1
            self.billed += billed
            self.doubtful += doubtful
            self._changed.notify_all()
