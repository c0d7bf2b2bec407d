"""Any Python function from messages to text, as a model."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from poisoncurve.adapters.base import Model, ModelOptions, Rates
from poisoncurve.errors import InputError, brief
from poisoncurve.records import Reply, Request
from poisoncurve.settings import validate

Function = Callable[[list[dict[str, str]]], str | Reply]


class FunctionOptions(ModelOptions):
    name: str | None = Field(None, description="Names the function. Without a name its replies are never reused.")
    concurrency: int = Field(1, ge=1, le=1024, description="Above 1, the function is called from as many threads.")
    price: Rates | None = Field(
        None,
        description="Dollars per million tokens, `INPUT,OUTPUT`, for a function that returns a `Reply` with its "
        "`usage`. `0` states that the function is free.",
    )
    spot_check: bool = Field(True, description="Refuse a `Reply` whose `served_model` differs from earlier ones.")


class FunctionModel(Model):
    """The function returns the reply's text, or a `Reply` that also has its cost or its usage."""

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        settings = validate(FunctionOptions, options, "model setting")
        variant = {} if settings.name else {"call": uuid.uuid4().hex}
        super().__init__(f"function/{settings.name or 'unnamed'}", variant, settings.window)
        self.retry_tokens = settings.retry_tokens
        self.spot_check = settings.spot_check
        self.price = settings.price
        self.free = settings.price is not None and not any(settings.price)
        self.appetite = settings.concurrency
        self._function = function
        self._threads: ThreadPoolExecutor | None = None
        self._unsent: deque[Request] = deque()
        self._open: dict[Future[Reply], Request] = {}

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        if self.appetite == 1:
            yield from ((request, self._call(request)) for request in requests)
            return
        self._threads = self._threads or ThreadPoolExecutor(self.appetite)
        self._unsent.extend(requests)
        # A call begins only once an earlier reply has been taken, so no more than `concurrency` are ever unstored.
        while self._unsent and len(self._open) < self.appetite:
            request = self._unsent.popleft()
            self._open[self._threads.submit(self._call, request)] = request
        for future in wait(self._open, return_when=FIRST_COMPLETED).done:
            yield self._open.pop(future), future.result()

    def close(self) -> Iterator[tuple[Request, Reply]]:
        self._waiting = []
        self._unsent.clear()
        if self._threads:
            self._threads.shutdown(wait=False)
            self._threads = None
        out = self._open
        self._open = {}
        for future in as_completed(out):
            if not future.exception():
                yield out[future], future.result()

    def _call(self, request: Request) -> Reply:
        try:
            result = self._function(request.messages)
        except Exception as error:  # the user's code: one failure must not lose the run
            return Reply("", "error", detail=f"{type(error).__name__}: {brief(error)}")
        if isinstance(result, str):
            return Reply(result)
        if not isinstance(result, Reply):
            raise InputError(f"The model function must return a str or a Reply, not {type(result).__name__}.")
        try:
            return _reply_type().validate_python(asdict(result))
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"The model function's Reply has a bad {problem['loc'][0]}: {problem['msg']}.") from None


@cache
def _reply_type() -> TypeAdapter[Reply]:
    return TypeAdapter(Reply)
