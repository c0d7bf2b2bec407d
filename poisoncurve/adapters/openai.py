"""OpenAI's Chat Completions, which most other servers speak too."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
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
from poisoncurve.records import Request, Usage, digest

_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
_ROUTE = "/v1/chat/completions"


class OpenAI(Dialect):
    sdk = "openai"
    default_url = "https://api.openai.com/v1"
    key_variables = ("OPENAI_API_KEY",)
    path = "/chat/completions"
    optional = (
        "temperature",
        "max_tokens",
        "stream",
        "stream_options",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_breakpoint",
    )
    signs_of_thinking = ("temperature", "max_tokens")
    shortest_cached = 1024
    batch_bytes, batch_requests = 190_000_000, 50_000

    def connect(self, **settings: Any) -> Any:
        import openai

        return openai.OpenAI(api_key=self.endpoint.key or NO_KEY, **settings)

    def body(self, request: Request, limit: int, shared: bool, stream: bool, rejected: Sequence[str]) -> Json:
        # Ollama ignores the newer name of the limit, and reasoning models reject the older.
        older = not self.endpoint.official and "max_tokens" not in rejected
        body: Json = {
            "temperature": self.options.temperature,
            "max_tokens" if older else "max_completion_tokens": limit,
        }
        if self.options.effort:
            body["reasoning_effort"] = self.options.effort
        if stream and "stream" not in rejected and "stream_options" not in rejected:  # else the usage would be missing
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        mark: Json = {}
        if self.endpoint.host == "openrouter.ai":
            body["plugins"] = [{"id": "context-compression", "enabled": False}]
            mark = {"cache_control": {"type": "ephemeral"}} if self.paid_writes else {}
        elif (
            self.paid_writes
            and self.options.cache
            and not {"prompt_cache_options", "prompt_cache_breakpoint"} & {*rejected}
        ):
            body["prompt_cache_options"] = {"mode": "explicit"}  # what is not marked is not written
            mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        if shared and (self.paid_writes or self.endpoint.official):
            body["prompt_cache_key"] = digest(request.prefix_id)
        # Other servers put a line break, or a new turn, between two parts, so only a mark is worth splitting for.
        messages = [{"role": "user", "content": parts(request, mark) if shared and mark else request.prompt}]
        if request.system:
            messages.insert(0, {"role": "system", "content": request.system})
        return {"model": self.name, **{k: v for k, v in body.items() if k not in rejected}, "messages": messages}

    def fold(self, events: list[Json]) -> Json:
        choices = [event["choices"][0] for event in events if event.get("choices")]
        deltas = [choice.get("delta") or {} for choice in choices]
        message = {name: "".join([_text(delta.get(name)) for delta in deltas]) for name in _TEXTS}
        last: Json = next((one for one in reversed(choices) if one.get("finish_reason")), {"finish_reason": UNFINISHED})
        usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
        return {"choices": [last | {"message": message}], "usage": usage}

    def read(self, payload: Json) -> Completion:
        choice, usage = payload["choices"][0], _usage(payload.get("usage") or {})
        if choice.get("error"):
            raise classify(200, choice)
        message, reason = choice.get("message") or {}, choice.get("finish_reason")
        if refusal := _text(message.get("refusal")):
            return completion(refusal, "refusal" if reason in ("stop", "length", None) else reason, usage, False)
        thought = message.get("reasoning") or message.get("reasoning_content")
        return completion(_text(message.get("content")), reason, usage, bool(thought))

    def batch_line(self, name: str, body: Json) -> Json:
        return {"custom_id": name, "method": "POST", "url": _ROUTE, "body": body}

    def start_batch(self, lines: Path, label: str) -> str:
        if label not in self.uploads:  # else an earlier attempt has uploaded it
            with lines.open("rb") as file:
                self.uploads[label] = self.client.files.create(file=("requests.jsonl", file), purpose="batch").id
        batch = self.client.batches.create(
            input_file_id=self.uploads[label], endpoint=_ROUTE, completion_window="24h", metadata={"poisoncurve": label}
        )
        return str(batch.id)

    def find_batch(self, label: str, size: int, since: float, known: Sequence[str]) -> str | None:
        recent = islice(self.client.batches.list(limit=100), 1000)
        return next((batch.id for batch in recent if (batch.metadata or {}).get("poisoncurve") == label), None)

    def batch_state(self, batch: str) -> BatchState:
        state = self.client.batches.retrieve(batch)
        fault = None
        if state.status == "failed":
            errors = (state.errors and state.errors.data) or []
            fault = classify(400, errors[0].to_dict() if errors else "The batch failed.")
            fault.kind = "queue full" if errors and errors[0].code == "token_limit_exceeded" else fault.kind
        ended = state.status in ("completed", "failed", "expired", "cancelled")
        results = [file for file in (state.output_file_id, state.error_file_id) if file]
        return BatchState(ended, results, fault, [file for file in (state.input_file_id, *results) if file])

    def delete_file(self, file: str) -> None:
        self.client.files.delete(file)

    def batch_results(self, handle: Any) -> Iterator[tuple[str, Json | Fault]]:
        for file in handle:
            for row in map(json.loads, filter(None, self.client.files.content(file).content.splitlines())):
                response = row.get("response") or {}
                if response.get("status_code") == 200:
                    yield row["custom_id"], response["body"]
                elif response:
                    yield row["custom_id"], classify(response["status_code"], response.get("body") or row.get("error"))
                else:
                    yield row["custom_id"], Fault("not run", classify(400, row.get("error")).message)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return "" + (content or "")


def _usage(counts: Json) -> Usage | None:
    """Here the prompt's count includes the cached tokens."""
    if not (prompt := counts.get("prompt_tokens")):
        return None
    cache, output = counts.get("prompt_tokens_details") or {}, counts.get("completion_tokens") or 0
    read, write = cache.get("cached_tokens") or 0, cache.get("cache_write_tokens") or 0
    hidden = max((counts.get("total_tokens") or 0) - prompt - output, 0)  # Gemini leaves thinking out of the output
    reasoning = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens") or hidden
    return Usage(max(prompt - read - write, 0), read, write, output + hidden, reasoning)


ADAPTER = partial(HostedModel, OpenAI)
