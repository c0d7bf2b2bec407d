"""What one attempt asks of the server."""

from typing import NamedTuple

from poisoncurve.adapters.hosted.dialect import Json


class Order(NamedTuple):
    """`sent` is the attempt's body without the prompt, and `room` the room that calls were given at the time.

    `worst` and `likely` are its cost in dollars. The store's notes keep an order as a list.
    """

    sent: Json
    room: int
    worst: float
    likely: float
    batch: bool

    @property
    def limit(self) -> int:
        """The most output tokens that were asked for."""
        return int(self.sent.get("max_tokens") or self.sent["max_completion_tokens"])
