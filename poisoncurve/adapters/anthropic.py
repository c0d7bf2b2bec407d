"""Anthropic's Messages, which llama.cpp and Ollama speak too."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from poisoncurve.adapters.hosted.dialect import (
    UNFINISHED,
    BatchState,
    Completion,
    Dialect,
    Json,
    completion,
    parts,
)
from poisoncurve.adapters.hosted.endpoint import NO_KEY
from poisoncurve.adapters.hosted.faults import Fault, classify
from poisoncurve.adapters.hosted.model import HostedModel
from poisoncurve.adapters.hosted.options import HostedOptions
from poisoncurve.records import Request, Usage

_CLOCK_SKEW = 300


class Anthropic(Dialect):
    sdk = "anthropic"
    default_url = "https://api.anthropic.com"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    path = "/v1/messages"
    optional = ("temperature", "stream", "cache_control")
    shortest_cached = 512
    batch_bytes, batch_requests = 240_000_000, 100_000

    def __init__(self, name: str, options: HostedOptions) -> None:
        super().__init__(name, options)
        # Claude may think on a long prompt after not thinking on short ones.
        self.thinks = self.endpoint.official and options.effort != "none"

    def connect(self, **settings: Any) -> Any:
        import anthropic

        # Without a key, the SDK may find a profile for Anthropic's own service. No other server is shown that.
        return anthropic.Anthropic(
            api_key=self.endpoint.key or (None if self.endpoint.official else NO_KEY), **settings
        )

    def require_key(self) -> None:
        if self.options.key_variable or not self.client.credentials:
            super().require_key()

    def sends_temperature(self, rejected: Sequence[str]) -> bool:
        # Anthropic's own service takes no temperature. Compatible servers do, and sample without one.
        return bool(self.options.temperature) or not (self.endpoint.official or "temperature" in rejected)

    def body(self, request: Request, limit: int, shared: bool, stream: bool, rejected: Sequence[str]) -> Json:
        body: Json = {"model": self.name, "max_tokens": limit}
        if self.sends_temperature(rejected):
            body["temperature"] = self.options.temperature
        if self.options.effort == "none":
            body["thinking"] = {"type": "disabled"}
        elif self.options.effort:
            body["output_config"] = {"effort": self.options.effort}
        if stream and "stream" not in rejected:
            body["stream"] = True
        if request.system:
            body["system"] = request.system
        marked = shared and "cache_control" not in rejected
        content = parts(request, {"cache_control": {"type": "ephemeral"}}) if marked else request.prompt
        return body | {"messages": [{"role": "user", "content": content}]}

    def fold(self, events: list[Json]) -> Json:
        blocks: list[Json] = []
        usage: Json = {}
        reason = UNFINISHED
        for event in events:
            delta = event.get("delta") or {}
            counts = event.get("usage") or (event.get("message") or {}).get("usage") or {}
            usage |= {name: count for name, count in counts.items() if count is not None}
            reason = delta.get("stop_reason") or reason
            if event.get("content_block"):
                blocks.append(event["content_block"])
            elif delta.get("type") == "text_delta":
                blocks.append({"type": "text", "text": delta["text"]})
        return {"content": blocks, "stop_reason": reason, "usage": usage}

    def read(self, payload: Json) -> Completion:
        usage, blocks = _usage(payload.get("usage") or {}), payload["content"] or []
        text = "".join([block.get("text") or "" for block in blocks if block["type"] == "text"])
        thought = any("thinking" in block["type"] for block in blocks)
        return completion(text, payload.get("stop_reason"), usage, thought)

    def batch_line(self, name: str, body: Json) -> Json:
        return {"custom_id": name, "params": body}

    def start_batch(self, lines: Path, label: str) -> str:
        def content() -> Iterator[bytes]:  # from the file, so that a batch is never in memory whole
            with lines.open("rb") as file:
                for number, line in enumerate(file):
                    yield (b"," if number else opening) + line[:-1]
            yield closing

        opening, closing = b'{"requests":[', b"]}"
        length = len(opening) + lines.stat().st_size - 1 + len(closing)
        options = {"headers": {"Content-Type": "application/json", "Content-Length": str(length)}}
        return str(self.client.post("/v1/messages/batches", cast_to=object, content=content(), options=options)["id"])

    def find_batch(self, label: str, size: int, since: float, known: Sequence[str]) -> str | None:
        """Batches take no label here. A stranger's batch of the same size only delays: its names match nothing."""
        newest_first = islice(self.client.messages.batches.list(limit=100), 1000)
        distances = {
            str(batch.id): abs(batch.created_at.timestamp() - since)
            for batch in takewhile(lambda one: one.created_at.timestamp() >= since - _CLOCK_SKEW, newest_first)
            if batch.id not in known and sum(batch.request_counts.to_dict().values()) == size
        }
        return min(distances, key=distances.__getitem__, default=None)

    def batch_state(self, batch: str) -> BatchState:
        return BatchState(self.client.messages.batches.retrieve(batch).processing_status == "ended", batch)

    def batch_results(self, handle: Any) -> Iterator[tuple[str, Json | Fault]]:
        for row in self.client.messages.batches.results(handle):
            result = row.result.to_dict(warnings=False)
            if result["type"] == "succeeded":
                yield row.custom_id, result["message"]
            elif result["type"] == "errored":
                fault = classify(200, result)
                fault.begun = False  # documented as not billed
                yield row.custom_id, fault
            else:
                yield row.custom_id, Fault("not run", f"The batch was {result['type']} first.")


def _usage(counts: Json) -> Usage | None:
    """Here the input's count leaves the cached tokens out."""
    names = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"
    fresh, read, write, output = (counts.get(name) or 0 for name in names)
    thinking = (counts.get("output_tokens_details") or {}).get("thinking_tokens") or 0
    return Usage(fresh, read, write, output, thinking) if fresh + read + write else None


ADAPTER = partial(HostedModel, Anthropic)
