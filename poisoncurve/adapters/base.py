"""What the runner needs of a model."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol

from pydantic import BeforeValidator, Field

from poisoncurve.records import Reply, Request, digest
from poisoncurve.settings import Count, Options

if TYPE_CHECKING:
    from poisoncurve.adapters.hosted.meter import Meter


class Memory(Protocol):
    """The part of a run's store that a model may use, from the runner's thread only."""

    def note(self, name: str) -> Any: ...

    def set_note(self, name: str, value: Any) -> None: ...


def _as_rates(price: Any) -> Any:
    if isinstance(price, str):
        return re.split(r"\s*[,/]\s*", price.replace("$", "").strip("[]() "))
    return [price] if isinstance(price, int | float) else price


Rates = Annotated[
    tuple[Annotated[float, Field(ge=0)], ...], Field(min_length=1, max_length=4), BeforeValidator(_as_rates)
]
"""Dollars per million tokens of input, output, cache reads and cache writes. The later ones may be left out."""


class ModelOptions(Options):
    window: Count | None = Field(None, gt=0, description="The most tokens of prompt and reply together.")
    retry_tokens: Count | None = Field(
        None,
        ge=0,
        description="Room for a second try at a reply that was cut off before its final answer. 0 means no second try.",
    )


class Cut(NamedTuple):
    """Prompts of at least so many `tokens` do not reach the model whole. `failure` stands for their replies."""

    tokens: float
    failure: Reply


class Model:
    """Takes requests with `submit`, and gives each one's reply from `collect`, in any order.

    A model that works in this process only has to define `complete`.
    """

    name: str
    endpoint: str | None = None
    window: int | None = None
    simulated = False
    may_say_nothing = False
    """Whether a blank reply is surely the model's own choice. Otherwise it may be a fault, and is not scored."""
    served = False
    """Whether the model runs elsewhere, and so can change under its name."""
    spot_check = True
    """Whether a served model's stored replies are checked against fresh ones before they are reused."""
    retry_tokens: int | None = None
    """The room for a second try that the user asked for."""
    usual_retry_tokens = 4096
    appetite = 1
    """The runner submits more work while fewer requests than this are open."""
    given: Mapping[str, Any] = {}
    """The model-side settings as the user gave them, for the command that reproduces a run."""
    variant: Mapping[str, Any]
    """Whatever, besides its name and endpoint, can change a reply: weights and decoding."""
    free = False
    """Whether calls cost nothing. If not, a cap needs a `cost` in each reply, or a `price` and each reply's `usage`."""
    price: Sequence[float] | None = None
    """Dollars per million tokens of input and output, and optionally of cache reads and cache writes."""
    meter: "Meter | None" = None
    """Prices and caps a hosted model's attempts, in place of `free` and `price`."""
    cut: Cut | None = None
    """The shortest length that this command has found to be cut. No trial that reaches it is scored."""

    def __init__(self, name: str, variant: Mapping[str, Any], window: int | None = None) -> None:
        self.name, self.variant, self.window = name, variant, window
        self._waiting: list[Request] = []

    def key(self, request: Request) -> str:
        """Where the reply to a request is stored."""
        return digest(request.prompt_hash, request.max_tokens, request.repeat, self.variant)

    def needs(self, request: Request) -> int:
        """How much of the window a request and its reply may take."""
        return request.tokens + request.max_tokens

    def attach(self, memory: Memory, count: Callable[[str], int]) -> None:
        """Comes before a plan or a run, with the folder's store and the study's token counter."""

    def foresee(self, requests: Sequence[Request]) -> None:
        """Names requests that will be submitted a few at a time, though they share haystacks."""

    def account(self) -> dict[str, Any] | None:
        """How the endpoint has behaved, for the summary."""
        return None

    def caveats(self) -> list[str]:
        """What a reader of the results must know of this model. They are published, so they name no endpoint."""
        return []

    def ask_now(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        """Answers a few requests without delay, even in a run that sends batches. No other request may be open."""
        self.submit(requests)
        left = len(requests)
        while left:
            for answered in self.collect():
                left -= 1
                yield answered

    def submit(self, requests: Sequence[Request]) -> None:
        """Requests on one haystack arrive together."""
        self._waiting += requests

    def collect(self) -> Iterable[tuple[Request, Reply]]:
        """Waits for at least one reply. A failed call is a reply too; a RunError stops the run."""
        requests, self._waiting = self._waiting, []
        return self.complete(requests)

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        raise NotImplementedError

    def close(self) -> Iterable[tuple[Request, Reply]]:
        """Drops what has not been sent, and gives the replies that were already on their way."""
        self._waiting = []
        return ()
