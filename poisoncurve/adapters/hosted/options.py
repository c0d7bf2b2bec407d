"""The model-side settings of a hosted model."""

from typing import Literal

from pydantic import Field

from poisoncurve.adapters.base import ModelOptions, Rates
from poisoncurve.settings import Count


class HostedOptions(ModelOptions):
    base_url: str | None = Field(None, description="The endpoint, as `--base-url` gives it.")
    key_variable: str | None = Field(
        None,
        description="The environment variable whose key is sent. By default the provider's key goes only to the "
        "provider, and to the host in `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`.",
    )
    concurrency: int = Field(16, ge=1, le=1024, description="The most calls at once. Throttling lowers it.")
    batch: bool = Field(False, description="Use the Batch API, as `--batch` does.")
    temperature: float = Field(0, ge=0, le=2, description="0 is greedy, and is left out where the endpoint rejects it.")
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = Field(
        None, description="How hard a reasoning model thinks. By default the service decides."
    )
    thinking_tokens: Count | None = Field(
        None,
        ge=0,
        description="Room on top of `max_output_tokens`. By default 1,024, or 8,192 for a model that is seen to think, "
        "16,384 at effort `high`, and 32,768 above that. The default grows when replies are long.",
    )
    price: Rates | None = Field(
        None,
        description="Dollars per million tokens: `INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]`. The last two default to "
        "0.1 and 1.25 times the first. `0` states that the model is free.",
    )
    cache: bool = Field(True, description="Mark shared haystacks for the service's prompt cache.")
    check_counts: bool = Field(True, description="Check that the server does not cut long prompts short.")
    spot_check: bool = Field(
        True, description="Before stored replies are reused, check that the model behind the name has not changed."
    )
    retries: int = Field(5, ge=0, le=20, description="Further attempts after a passing fault.")
    timeout: float = Field(900, gt=0, le=86_400, description="Seconds of silence after which a call is given up.")
