"""What the next call may cost, judged by what a model's earlier replies have reported."""

from dataclasses import dataclass

from poisoncurve.records import Reply, Request

OUTPUT_WEIGHT = 5
"""An output token costs about this many input tokens in the providers' price lists."""
_MARGIN = 2
"""Allows for a long-context tier or a missed cache, once costs are seen to vary."""
_NEARBY = 1.25
"""A prompt up to this many times the longest seen is taken to be priced like it."""


def prompt_tokens(request: Request) -> int:
    """The user message's tokens, and a rough count of the system message's."""
    return request.tokens + len(request.system) // 4


def output_tokens(reply: Reply) -> int:
    return reply.usage.output or len(reply.text) // 4


def weight(prompt: int, output: int) -> int:
    """A call's size in input tokens."""
    return max(prompt + OUTPUT_WEIGHT * output, 1)


@dataclass
class _Octave:
    """The calls whose prompts have one length, within a factor of two."""

    tokens: int = 0
    dollars: float = 0.0
    highest_cost: float = 0.0
    highest_rate: float = 0.0
    """Dollars for each unit of `weight`."""


class LearntPrice:
    """Assumes that a cost grows at most in proportion to the call's size. It may also be the same for every call."""

    def __init__(self) -> None:
        self._octaves: dict[int, _Octave] = {}
        self._flat_cost: float | None = None
        """What every call so far has cost, if they all cost the same."""
        self._shortest_prompt = 0
        self._longest_prompt = 0
        self._longest_output = 0
        self._most_room = 0

    @property
    def known(self) -> bool:
        return bool(self._octaves)

    @property
    def highest_cost(self) -> float:
        return max((octave.highest_cost for octave in self._octaves.values()), default=0.0)

    def covers(self, tokens: int) -> bool:
        """Whether a prompt of about this length, or a longer one, has been priced."""
        return self.known and tokens <= _NEARBY * self._longest_prompt

    def learn(self, request: Request, reply: Reply, cost: float) -> None:
        tokens = max(prompt_tokens(request), 1)
        output = output_tokens(reply)
        if not self.known:
            self._flat_cost = cost
            self._shortest_prompt = tokens
        elif cost != self._flat_cost:
            self._flat_cost = None
        self._shortest_prompt = min(self._shortest_prompt, tokens)
        self._longest_prompt = max(self._longest_prompt, tokens)
        self._longest_output = max(self._longest_output, output)
        self._most_room = max(self._most_room, request.max_tokens)
        octave = self._octaves.setdefault(tokens.bit_length(), _Octave())
        octave.tokens += tokens
        octave.dollars += cost
        octave.highest_cost = max(octave.highest_cost, cost)
        octave.highest_rate = max(octave.highest_rate, cost / weight(tokens, output))

    def expected(self, tokens: int) -> float:
        """The likely dollars for a prompt of `tokens`. The price must be `known`."""
        if self._flat_cost is not None and self._shortest_prompt < self._longest_prompt:
            return self._flat_cost
        nearest = self._up_to(tokens)[-1]
        return nearest.dollars / nearest.tokens * tokens

    def worst(self, tokens: int, max_tokens: int) -> float:
        """The dollars to set aside for a call. The price must be `known`."""
        if self._flat_cost is not None:
            return self._flat_cost * self._growth(tokens, max_tokens)
        octaves = self._up_to(tokens)
        rate = octaves[-1].highest_rate
        room = max(max_tokens, self._longest_output)  # a function is never told the limit
        highest_cost = max(octave.highest_cost for octave in octaves)
        return max(rate * weight(tokens, room), _MARGIN * rate * tokens, _MARGIN * highest_cost)

    def _growth(self, tokens: int, max_tokens: int) -> float:
        """How many times dearer a call may be than those so far, which all cost the same."""
        longer = max(tokens / self._longest_prompt, 1)
        if self._shortest_prompt < self._longest_prompt:  # so the price is by the call, at least for such lengths
            return 1 if self.covers(tokens) else longer
        roomier = weight(tokens, max_tokens) / weight(self._longest_prompt, self._most_room)
        return max(longer, roomier)

    def _up_to(self, tokens: int) -> list[_Octave]:
        """The octaves that are no longer than the prompt's, in rising order. If there is none, the shortest."""
        limit = max(tokens.bit_length(), min(self._octaves))
        return [octave for bits, octave in sorted(self._octaves.items()) if bits <= limit]
