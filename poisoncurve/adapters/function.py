"""Any Python function from messages to text, as a model."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from pydantic import Field

from poisoncurve.adapters.base import Model, ModelOptions
from poisoncurve.errors import InputError, brief
from poisoncurve.records import Reply, Request
from poisoncurve.settings import validate

Function = Callable[[list[dict[str, str]]], str]


class FunctionOptions(ModelOptions):
    name: str | None = Field(None, description="Names the function. Without a name its replies are never reused.")
    concurrency: int = Field(1, ge=1, le=1024, description="Above 1, the function is called from as many threads.")


class FunctionModel(Model):
    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        settings = validate(FunctionOptions, options, "model setting")
        variant = {} if settings.name else {"call": uuid.uuid4().hex}
        super().__init__(f"function/{settings.name or 'unnamed'}", variant, settings.window)
        self.retry_tokens = settings.retry_tokens
        self._function, self.appetite = function, settings.concurrency
        self._threads: ThreadPoolExecutor | None = None
        self._open: dict[Future[Reply], Request] = {}

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        if self.appetite == 1:
            yield from ((request, self._call(request)) for request in requests)
            return
        self._threads = self._threads or ThreadPoolExecutor(self.appetite)
        self._open |= {self._threads.submit(self._call, request): request for request in requests}
        for future in wait(self._open, return_when=FIRST_COMPLETED).done:
            yield self._open.pop(future), future.result()

    def close(self) -> list[tuple[Request, Reply]]:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        left, self._open, self._waiting, self._threads = self._open, {}, [], None
        return [(request, one.result()) for one, request in left.items() if not (one.cancelled() or one.exception())]

    def _call(self, request: Request) -> Reply:
        try:
            text = self._function(request.messages)
        except Exception as error:  # the user's code: one failure must not lose the run
            return Reply("", "error", detail=f"{type(error).__name__}: {brief(error)}")
        if not isinstance(text, str):
            raise InputError(f"The model function must return a str, not {type(text).__name__}.")
        return Reply(text)
