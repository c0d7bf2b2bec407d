"""A generator bound to its sweep."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from math import ceil, prod
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.generators.base import Block, Build, Generator, Settings, Split, Staged
from poisoncurve.records import Chore, Condition, Instance
from poisoncurve.settings import validate
from poisoncurve.sources.tokenizer import Tokenizer, load_tokenizer

MAX_CONDITIONS = 1000


class Task:
    """Builds the instances of any block under any condition, in any order, and keeps none of them."""

    def __init__(self, generator: Generator, values: Mapping[str, Any], items: int, share: int) -> None:
        self.generator, self.items, self.share = generator, items, share
        self.values = values
        self.swept = [key for key in generator.settings.model_fields if isinstance(values.get(key), list)]
        for key in self.swept:
            if key in Settings.model_fields:
                raise InputError(f"{key} takes one value, not a list.")
            if not values[key]:
                raise InputError(f"{key} is an empty list. Give at least one value.")
        if (size := prod(len(values[key]) for key in self.swept)) > MAX_CONDITIONS:
            raise InputError(f"The sweep has {size:,} conditions; the limit is {MAX_CONDITIONS:,}. Shorten a list.")
        grid = product(*(values[key] for key in self.swept))
        points = [validate(generator.settings, {**values, **dict(zip(self.swept, row, strict=True))}) for row in grid]
        axes = list(dict.fromkeys([*generator.settings.axes, *self.swept]))
        self.conditions: list[Condition] = []
        self._points: list[Settings] = []
        for point in generator.select(points):
            condition = {key: getattr(point, key) for key in axes if getattr(point, key) is not None}
            if condition not in self.conditions:
                self.conditions.append(condition)
                self._points.append(point)

    @property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self._points[0].tokenizer)

    @property
    def seed(self) -> int:
        return self._points[0].seed

    @property
    def blocks(self) -> int:
        return ceil(self.items / self.share)

    def settings(self, condition: Condition) -> Any:
        return self._points[self.conditions.index(condition)]

    def resolved(self) -> dict[str, Any]:
        """Every setting with its value, swept ones as lists."""
        points = [point.model_dump(mode="json") for point in self._points]
        return points[0] | {key: list(dict.fromkeys(point[key] for point in points)) for key in self.swept}

    @cached_property
    def _prepared(self) -> Build | Staged:
        return self.generator.prepare(self._points)

    @property
    def staged(self) -> bool:
        """Whether the instances depend on what a model writes."""
        return isinstance(self._prepared, Staged)

    def chores(self, max_tokens: int) -> Iterable[Chore]:
        return self._prepared.chores(self.items, max_tokens) if isinstance(self._prepared, Staged) else ()

    def block(
        self, number: int, condition: Condition, split: Split = "test", items: int | None = None, at_most: bool = False
    ) -> list[Instance]:
        """The block's instances among the first `items` of the split (by default the study's own count).

        A split with fewer is an error. With `at_most`, only an empty one is.
        """
        items = self.items if items is None else items
        wanted = min(self.share, items - number * self.share)
        build = self._prepared.build if isinstance(self._prepared, Staged) else self._prepared
        built = list(islice(build(Block(self.seed, split, number, self.share), self.settings(condition)), wanted))
        if len(built) < wanted and not (at_most and (built or number)):
            raise InputError(
                f"The data has too few questions for {items:,} items in its {split} split. Lower items, or add data."
            )
        return [replace(one, condition=condition, cluster=str(number), tokens=self._count(one)) for one in built]

    def instances(
        self, condition: Condition, split: Split = "test", items: int | None = None, at_most: bool = False
    ) -> Iterator[Instance]:
        for number in range(ceil((self.items if items is None else items) / self.share)):
            yield from (block := self.block(number, condition, split, items, at_most))
            if len(block) < self.share:
                return

    def _count(self, instance: Instance) -> int:
        head, tail = instance.template.around(instance.question)
        return self.tokenizer.prompt(head, instance.haystack, tail)
