"""What differs between services: the shape of requests, replies and batches. All traffic goes through their SDKs."""

import json
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from poisoncurve.adapters.hosted.endpoint import Endpoint
from poisoncurve.adapters.hosted.faults import Fault, both_ends, classify
from poisoncurve.adapters.hosted.options import HostedOptions
from poisoncurve.errors import InputError, brief
from poisoncurve.records import Request, Stop, Usage
from poisoncurve.thinking import has_thinking, is_blank

Json = dict[str, Any]
UNFINISHED = "unfinished"
"""What stands for the reason of a stream that ended without one."""
_CONNECT_SECONDS = 10
_LONGEST_NAME = 300
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete"), "stop"),
    **dict.fromkeys(("length", "max_tokens"), "length"),
    "refusal": "refusal",
}
_FAILURES = {
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "sensitive"), "filtered"),
    **dict.fromkeys(("safety", "recitation", "prohibited_content", "blocklist"), "filtered"),
    "model_context_window_exceeded": "too long",
    "model_length": "too long",
    "tool_calls": "rejected",
}


class Completion(NamedTuple):
    """A finished reply. `usage` is None where the server gave none. The store's notes keep it as a list."""

    text: str
    stop: Stop
    usage: Usage | None
    thought: bool = False
    served_model: str = ""
    provider: str = ""

    @property
    def blank(self) -> bool:
        """Whether the server gave nothing to score, though the model neither refused nor ran out of tokens."""
        if self.stop == "refusal" or not is_blank(self.text):
            return False
        wrote_nothing = self.usage is not None and self.usage.output <= 1 and not self.thought
        return self.stop == "stop" or wrote_nothing

    @staticmethod
    def restored(fields: Sequence[Any]) -> "Completion":
        """From a note, which lacks the last two fields if version 0.1 wrote it."""
        done = Completion(*fields)
        return done._replace(usage=Usage(*done.usage) if done.usage else None)


class BatchState(NamedTuple):
    """`handle` is what `results` needs. `fault` says why the batch failed as a whole."""

    ended: bool
    handle: Any = None
    fault: Fault | None = None
    files: Sequence[str] = ()
    """The batch's files at the service, which hold its prompts and replies."""


class Dialect:
    sdk: ClassVar[str]
    default_url: ClassVar[str]
    key_variables: ClassVar[tuple[str, ...]]
    path: ClassVar[str]
    optional: ClassVar[tuple[str, ...]]
    """Parameters that a request can do without."""
    signs_of_thinking: ClassVar[tuple[str, ...]] = ()
    """Those of them that only reasoning models reject."""
    shortest_cached: ClassVar[int]
    batch_bytes: ClassVar[int]
    batch_requests: ClassVar[int]

    def __init__(self, name: str, options: HostedOptions) -> None:
        self.name, self.options = name, options
        url_variable = f"{self.sdk.upper()}_BASE_URL"
        self.endpoint = Endpoint(
            options.base_url, self.default_url, url_variable, self.key_variables, options.key_variable
        )
        self.paid_writes = self.endpoint.official
        """Whether the service caches only what is marked, and charges for it."""
        self.thinks = False
        """Whether the model is known to think before a reply has shown it."""
        self._threads, self._building = threading.local(), threading.Lock()
        self._clients: list[Any] = []
        self.uploads: dict[str, str] = {}
        """By a batch's label, the file that was uploaded for it by this command."""

    def body(self, request: Request, limit: int, shared: bool, stream: bool, rejected: Sequence[str]) -> Json:
        """The request's JSON, with `limit` output tokens, and with the haystack's end marked if it is `shared`."""
        raise NotImplementedError

    def sends_temperature(self, rejected: Sequence[str]) -> bool:
        """Whether a body sets the temperature. Without one, a service samples."""
        return "temperature" not in rejected

    def fold(self, events: list[Json]) -> Json:
        """A stream's events as the one object that a call without streaming gives."""
        raise NotImplementedError

    def read(self, payload: Json) -> Completion:
        raise NotImplementedError

    def connect(self, **settings: Any) -> Any:
        """The SDK's client."""
        raise NotImplementedError

    def batch_line(self, name: str, body: Json) -> Json:
        raise NotImplementedError

    def start_batch(self, lines: Path, label: str) -> str:
        """Submits a file of `batch_line`s, and gives the batch's id."""
        raise NotImplementedError

    def find_batch(self, label: str, size: int, since: float, known: Sequence[str]) -> str | None:
        """The id of a batch that may have been created though its id never arrived."""
        raise NotImplementedError

    def batch_state(self, batch: str) -> BatchState:
        raise NotImplementedError

    def batch_results(self, handle: Any) -> Iterator[tuple[str, Json | Fault]]:
        raise NotImplementedError

    def delete_file(self, file: str) -> None:
        raise NotImplementedError

    def require_key(self) -> None:
        if self.options.key_variable and not self.endpoint.key:
            # The name is not repeated, in case the key itself was given.
            raise InputError("-M key_variable takes the name of an environment variable, and that one is not set.")
        if self.endpoint.official and not self.endpoint.key:
            raise InputError(f"Set {self.endpoint.key_variable}, or name a server of your own with --base-url.")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        secure = self.endpoint.url.startswith("https") or not self.endpoint.local
        return import_module("httpx2").create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    @property
    def client(self) -> Any:
        """This thread's own: a shared pool checks every connection on every call."""
        if not hasattr(self._threads, "client"):
            with self._building:
                import httpx2

                timeout = httpx2.Timeout(self.options.timeout, connect=_CONNECT_SECONDS)
                http = import_module(self.sdk).DefaultHttpxClient(
                    verify=self._tls, trust_env=not self.endpoint.local, event_hooks={"request": [self.endpoint.guard]}
                )
                self._threads.client = self.connect(
                    base_url=self.endpoint.address,
                    default_query=self.endpoint.query,
                    http_client=http,
                    timeout=timeout,
                    max_retries=0,
                )
                self._clients.append(self._threads.client)
        return self._threads.client

    def disconnect(self) -> None:
        clients, self._clients, self._threads = self._clients, [], threading.local()
        for client in clients:
            client.close()

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Turns the SDK's exceptions into faults."""
        import httpx2

        sdk = import_module(self.sdk)
        try:
            yield
        except sdk.APIStatusError as error:
            raise classify(error.status_code, error.body, error.response.headers) from None
        except (sdk.APIConnectionError, httpx2.TransportError) as error:
            cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) and error.__cause__ else error
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise Fault("unreachable", brief(cause)) from None
            kind = "timeout" if isinstance(cause, httpx2.TimeoutException) else "cut short"
            raise Fault(kind, brief(cause), begun=True) from None

    def post(self, content: bytes) -> Completion:
        """One attempt. The SDK's typed layer is passed over: it takes an error inside a 200 for a reply."""
        import httpx2

        options = {"headers": {"Content-Type": "application/json", "Content-Length": str(len(content))}}
        chunks = [content]  # the SDK's request lives on in a reference cycle, and the prompt must not
        try:
            with self.faults():
                response = self.client.post(self.path, cast_to=httpx2.Response, content=chunks, options=options)
        finally:
            chunks.clear()
        data = response.content
        try:
            if "event-stream" in response.headers.get("content-type", "") or data.startswith((b"data:", b"event:")):
                lines = [line[5:].strip() for line in data.splitlines() if line.startswith(b"data:")]
                return self.understand([json.loads(line) for line in lines if line not in (b"", b"[DONE]")], True)
            return self.understand([json.loads(data)], False)
        except ValueError:
            raise Fault("cut short", f"The reply is not JSON: {both_ends(response.text)}", begun=True) from None

    def understand(self, objects: list[Any], streamed: bool) -> Completion:
        try:
            for one in objects:
                if isinstance(one, list) or one.get("error") or one.get("object") == "error":
                    raise classify(200, one)
            done = self.read(self.fold(objects) if streamed else objects[0])
            return done._replace(
                text=self.endpoint.without_secrets(done.text),
                served_model=self._named("model", objects),
                provider=self._named("provider", objects),
            )
        except (AttributeError, LookupError, TypeError):
            raise Fault(
                "server error", f"The reply has an unknown form: {both_ends(json.dumps(objects))}", begun=True
            ) from None

    def _named(self, field: str, objects: list[Json]) -> str:
        """The last name that a reply, or a stream's events, give in `field`."""
        for one in reversed(objects):
            name = one.get(field) or (one.get("type") == "message_start" and one["message"].get(field))
            if name and isinstance(name, str):
                return self.endpoint.without_secrets(name)[:_LONGEST_NAME]
        return ""


def parts(request: Request, mark: Json) -> list[Json]:
    """The user message as two text blocks, the first of which ends with the haystack and carries `mark`."""
    if not request.tail.strip():  # a blank block is refused
        return [{"type": "text", "text": request.prompt, **mark}]
    return [{"type": "text", "text": request.prefix, **mark}, {"type": "text", "text": request.tail}]


def completion(text: str, reason: str | None, usage: Usage | None, thought: bool) -> Completion:
    """The reply that ended for `reason`. Any ending that is no answer is a fault."""
    reason = (reason or ("stop" if text or thought else UNFINISHED)).lower().partition(":")[0]
    if reason == UNFINISHED:
        raise Fault("cut short", "The reply ended before the server said that it was finished.", begun=True)
    if reason not in _STOPS:
        raise Fault(_FAILURES.get(reason, "server error"), f"The reply ended with {reason!r}.", begun=True, usage=usage)
    if _STOPS[reason] == "stop" and not (text or usage or thought):  # how gateways pass on a provider's failure
        raise Fault("server error", "The reply has neither text nor usage.", begun=True)
    thought = thought or bool(usage and usage.reasoning) or has_thinking(text)
    return Completion(text, _STOPS[reason], usage, thought)
