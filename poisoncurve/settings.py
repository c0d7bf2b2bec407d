"""Typed settings from what users write in YAML, on the command line or in Python."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from types import NoneType
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from poisoncurve.errors import InputError, unknown
from poisoncurve.thousands import refuse_dotted, refuse_thousands

NULLS = ("", "null", "Null", "NULL", "~")


def expand(value: Any) -> Any:
    """`4K` as 4,000 and `1.5M` as 1,500,000; anything else as it is."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KM])", value.strip(), re.I) if isinstance(value, str) else None
    return Decimal(match[1]) * (1000 if match[2] in "kK" else 1_000_000) if match else value


Count = Annotated[int, BeforeValidator(expand)]


class Options(BaseModel):
    """Base of every group of settings. A field's description is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


T = TypeVar("T", bound=Options)


def validate(model: type[T], values: Mapping[str, Any], what: str = "setting") -> T:
    """`values` as a `model`, or an InputError that names the first bad key."""
    if model.model_config["extra"] == "forbid":
        refuse_unknown(values, model.model_fields, what)
    try:
        settings = model(**{key: None if _unset(model, key, value) else value for key, value in values.items()})
    except ValidationError as error:
        key = error.errors()[0]["loc"][:1]
        reasons = dict.fromkeys(e["msg"].removeprefix("Value error, ") for e in error.errors() if e["loc"][:1] == key)
        where = f"Bad {what} {key[0]}={str(values.get(str(key[0]), ''))[:60]!r}: " if key else ""
        raise InputError(where + "; or ".join(reasons).rstrip(".") + ".") from None
    for name, read in settings:
        refuse_dotted(name, values.get(name), read)
    return settings


def _unset(model: type[Options], key: str, value: Any) -> bool:
    field = model.model_fields.get(key)
    return field is not None and isinstance(value, str) and value in NULLS and NoneType in get_args(field.annotation)


def refuse_keys(values: Mapping[str, Any] | None, reason: str) -> None:
    """Refuses any key in `values`, for a caller that cannot apply them. `reason` follows the key's name."""
    for key in values or ():
        raise InputError(f"{key} {reason}")


def refuse_unknown(values: Iterable[str], known: Iterable[str], what: str = "setting") -> None:
    names = set(known)
    for key in values:
        if key not in names:
            raise unknown(what, key, names)


def take(model: type[T], values: Mapping[str, Any]) -> tuple[T, dict[str, Any]]:
    """The `model` made of its own keys in `values`, and the keys left over."""
    own = {key: value for key, value in values.items() if key in model.model_fields}
    return validate(model, own), {key: value for key, value in values.items() if key not in own}


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, so that `no` and `007` survive, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"the key {max(keys, key=keys.count)!r} is given twice")
        for key, value in node.value:
            # Once it is a list, nothing shows whether [262,144] had a space in it.
            if isinstance(value, yaml.SequenceNode) and value.flow_style and value.start_mark.buffer:
                refuse_thousands(key.value, value.start_mark.buffer[value.start_mark.index : value.end_mark.index])
        return mapping

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases expand without bound
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)


def read_yaml(source: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(source, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem, mark = getattr(error, "problem", None) or error, getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{origin} is not valid YAML{where}: {' '.join(str(problem).split())}") from None
