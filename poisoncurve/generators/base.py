"""What a generator is: a settings model, and a pure function from a block and settings to instances."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from poisoncurve import DEFAULT_MODEL
from poisoncurve.records import Chore, Instance, Template
from poisoncurve.settings import NULLS, Count, Options

MAX_TOKENS = 2_100_000
MAX_PASSAGES = 200_000

Split = Literal["test", "dev", "train"]
Tokens = Annotated[Count, Field(gt=0, le=MAX_TOKENS)]
Passages = Annotated[Count, Field(ge=0, le=MAX_PASSAGES)]
Prompt = str | Mapping[int, str]
"""A generator's user message, or one for each version of the setting `wording`."""


def worded(body: str, *, first: str, second: str) -> dict[int, str]:
    """A prompt with the instruction that ends it in each version. Stored replies rest on these words."""
    return {1: body + first, 2: body + second}


def in_wording(prompt: Prompt, wording: int) -> str:
    return prompt if isinstance(prompt, str) else prompt[wording]


class Settings(Options):
    """One point of a sweep. The fields here are common to all generators, and cannot be swept."""

    axes: ClassVar[tuple[str, ...]] = ()
    """Settings that are part of every condition, swept or not."""
    sizes: ClassVar[tuple[str, ...]] = ()
    """Alternative ways to give the length: exactly one is set, and overriding one drops the others."""

    seed: int = Field(0, description="Fixes every random choice.")
    data: str | None = Field(None, description="The file, folder or data set that the generator reads.")
    tokenizer: str = Field(DEFAULT_MODEL, description="Counts lengths: a tiktoken encoding, or `hf/...`.")
    system: str = Field("You answer questions about a text.", description="The system message.")
    prompt: str | None = Field(None, description="The user message, with `{context}` and `{question}` to fill in.")
    wording: int = Field(
        2,
        ge=1,
        le=2,
        description="The version of the built-in prompt. 2 asks for a declared final answer, and 1 is that of "
        "poisoncurve 0.1. A run's folder keeps the version that it began with.",
    )

    @field_validator("system", mode="before")
    @classmethod
    def _none_is_empty(cls, system: Any) -> Any:
        return "" if system is None or system in NULLS else system

    @field_validator("prompt")
    @classmethod
    def _has_fields(cls, prompt: str | None) -> str | None:
        fields = Template.fields(prompt or "")
        if prompt is not None and (fields.count("context") != 1 or "question" not in fields):
            raise ValueError("it must hold {context} once, and {question}")
        return prompt

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.sizes and sum(getattr(self, size) is not None for size in self.sizes) != 1:
            raise ValueError(f"Give the length in exactly one of: {', '.join(self.sizes)}")
        return self

    def template(self, default: Prompt) -> Template:
        """The system message with the study's own `prompt`, or else with the generator's."""
        return Template(self.system, self.prompt or in_wording(default, self.wording))


class Block(NamedTuple):
    """`size` consecutive items, which alone may share a haystack. Splits have no item in common."""

    seed: int
    split: Split
    number: int
    size: int

    @property
    def key(self) -> tuple[Any, ...]:
        """Seeds the block's draws."""
        return self.seed, self.split, self.number

    @property
    def items(self) -> range:
        return range(self.number * self.size, (self.number + 1) * self.size)


Build = Callable[[Block, Any], Iterable[Instance]]


class Staged(NamedTuple):
    """A build whose pool a model writes. `chores` gets the study's item count and its `max_output_tokens`.

    Until those chores are done, `build` gives stand-ins of the greatest possible length, good only for planning.
    """

    chores: Callable[[int, int], Iterable[Chore]]
    build: Build


class Generator(NamedTuple):
    """`prepare` gets every point of the sweep, loads what they need, and returns the function that builds a block.

    That function yields the block's instances in item order. It may stop short where a data set ends.
    `complete` gets a study's keys as they were typed, and gives defaults for those that depend on the data or on other
    keys. `select` keeps the points of the grid that exist.
    """

    settings: type[Settings]
    prepare: Callable[[list[Any]], Build | Staged]
    complete: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda values: {}
    select: Callable[[list[Any]], list[Any]] = list
