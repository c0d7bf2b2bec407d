"""Dollars for tokens, from the table of genai-prices or from the user."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from poisoncurve.adapters.hosted.endpoint import Endpoint
from poisoncurve.records import Usage

CACHE_WRITE, CACHE_READ, BATCH = 1.25, 0.1, 0.5
_MAKERS = {r"(chat)?gpt-(?!oss)|o\d": "openai", "claude": "anthropic", "gemini": "google", "grok": "x-ai"}
"""By the start of a name, the models that nobody else can serve for free."""


class Price(NamedTuple):
    """`of` gives the dollars for a usage, live or in a batch."""

    source: str
    of: Callable[[Usage, bool], float]
    window: int | None = None

    @property
    def charges_for_writes(self) -> bool:
        return self.of(Usage(cache_write=1000), False) > self.of(Usage(input=1000), False)


def stated(rates: Sequence[float], source: str = "-M price") -> Price:
    """From dollars per million tokens of input, output, cache reads and cache writes."""
    fresh, output, read, write = (
        *rates,
        *[rates[0] * factor for factor in (1, CACHE_READ, CACHE_WRITE)][len(rates) - 1 :],
    )

    def of(usage: Usage, batch: bool) -> float:
        total = usage.input * fresh + usage.output * output + usage.cache_read * read + usage.cache_write * write
        return total / 1e6 * (BATCH if batch else 1)

    return Price(source, of)


def listed(name: str, endpoint: Endpoint) -> Price | None:
    """The price at a known service. Any other endpoint is taken for a proxy, if it serves a closed model."""
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider = get_snapshot().find_provider(name, None, endpoint.url)
    except LookupError:
        name = name.rpartition("/")[2]
        if not (maker := next((maker for start, maker in _MAKERS.items() if re.match(start, name, re.I)), None)):
            return None
        provider = get_snapshot().find_provider(name, maker, None)
    try:
        provider, model = get_snapshot().find_provider_model(name, provider, None, None)
    except LookupError:
        return None

    @lru_cache(maxsize=4096)
    def of(usage: Usage, batch: bool) -> float:
        counts = genai_prices.Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        context = {"processing": "batch"} if batch else None
        return float(model.calc_price(counts, provider, price_context=context).total_price)

    return Price(f"genai-prices {genai_prices.__version__}, {provider.id}/{model.id}", of, model.context_window)
