"""A study: one generator, its settings and the arms. It is data, and holds no model, endpoint or key."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import Field, field_validator

from poisoncurve import arms, plugins
from poisoncurve.errors import InputError, unknown
from poisoncurve.generators import Generator, Task
from poisoncurve.settings import Count, Options, read_yaml, refuse_unknown, take
from poisoncurve.sources.files import read_text

BUILT_IN = Path(__file__).parent / "studies"
MAX_TRIALS = 2_000_000
MAX_STUDY_CHARACTERS = 1_000_000

_PATHS = ("data", "corpus", "squad", "hotpotqa", "essays", "predictor")
_NEVER_LISTS = (*_PATHS, "tokenizer", "system", "prompt", "description", "name")
_MODEL_KEYS = ("model", "base_url", "base-url", "endpoint", "api_key")
_MODEL_SETTINGS = ("temperature", "effort", "thinking", "window", "price", "dtype", "device", "revision", "rope")


class Design(Options):
    """The keys of a study that are no generator's."""

    name: str = Field("study", description="Names the default run folder. By default the file's name.")
    description: str = Field("", description="One line on what the study asks.")
    generator: str = Field(description="The task family.")
    items: Count = Field(100, ge=1, description="Questions under each condition.")
    share: Count = Field(1, ge=1, le=1000, description="The most items that ask about one haystack.")
    repeats: int = Field(1, ge=1, le=1000, description="Calls for each instance and arm.")
    arms: tuple[str, ...] = Field(("raw",), min_length=1, description="The first is the baseline for the others.")
    max_output_tokens: Count = Field(64, ge=1, le=1_000_000, description="Room for the answer.")

    @field_validator("arms", mode="before")
    @classmethod
    def _as_list(cls, names: Any) -> Any:
        names = names.split(",") if isinstance(names, str) else names
        return tuple(dict.fromkeys(str(name).strip() for name in names)) if isinstance(names, list | tuple) else names


@dataclass(frozen=True)
class Study:
    design: Design
    task: Task
    arm_options: Mapping[str, Any]

    def build_arms(self, model: Any = None) -> dict[str, arms.Arm]:
        limit = self.design.max_output_tokens
        return {name: arms.build_arm(name, self.task, limit, self.arm_options, model) for name in self.design.arms}

    def resolved(self) -> dict[str, Any]:
        """Every key with its value: loading this gives the same study."""
        options = dict(self.arm_options)
        for name in self.design.arms:
            options |= take(arms.kind_of(name).options, self.arm_options)[0].model_dump(mode="json")
        settings = self.design.model_dump(mode="json") | self.task.resolved()
        return settings | {key: value for key, value in options.items() if key not in settings}

    def in_wording(self, wording: int | None) -> "Study":
        """This study with that version of the built-in prompt, unless it names a version itself."""
        task = self.task
        if wording is None or "wording" in task.values or wording == task.settings(task.conditions[0]).wording:
            return self
        return replace(self, task=Task(task.generator, {**task.values, "wording": wording}, task.items, task.share))

    def to_yaml(self) -> str:
        return _as_yaml(self.resolved())


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}


def locate(source: str | Path) -> Path:
    """The file of a built-in study's name, or of a path."""
    if isinstance(source, str) and source in built_in():
        return built_in()[source]
    path = Path(source).expanduser()
    if isinstance(source, str) and not path.is_file() and path.name == source and not path.suffix:
        raise unknown("study", source, built_in())
    return path


def read_study(source: str | Path) -> dict[str, Any]:
    """The keys in a study file, as text. A relative path that is found beside the file is taken from there."""
    path = locate(source)
    if len(text := read_text(path)) > MAX_STUDY_CHARACTERS:
        raise InputError(f"{path} is too long for a study: the limit is {MAX_STUDY_CHARACTERS:,} characters.")
    values = read_yaml(text, str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines, starting with `generator:`.")
    for key in _PATHS:
        if isinstance(data := values.get(key), str) and data and os.path.exists(path.parent / data):  # noqa: PTH110
            values[key] = str(path.parent / data)
    return {"name": path.stem} | values


def wording_of(keys: Mapping[str, Any]) -> Any:
    """The version of the built-in prompt that a study's keys ask for, if any. 0.1 wrote `prompt: null` for its own."""
    if "wording" in keys:
        return keys["wording"]
    return 1 if keys.get("prompt", "absent") in (None, "null") else None


def load_study(
    source: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None, also: Iterable[str] = ()
) -> Study:
    """A built-in study, a YAML file or a mapping, with `overrides` on top. In an override, a comma makes a list.

    `also` has the keys that the caller took out for itself, which an unknown key may have been meant for.
    """
    given = dict(source) if isinstance(source, Mapping) else read_study(source)
    if version := wording_of(given):
        given["wording"] = version
    changes = {key: _listed(key, value) for key, value in (overrides or {}).items()}
    for key in _MODEL_KEYS:
        if key in given | changes:
            raise InputError(f"A study cannot set {key!r}. Give the model with -m and its endpoint with --base-url.")
    if not isinstance(name := (given | changes).get("generator"), str):
        raise InputError("A study needs a `generator`. `poisoncurve studies quick` prints an example.")
    generator: Generator = plugins.find("poisoncurve.generators", "GENERATOR", name)
    if changes.keys() & set(generator.settings.sizes):
        given = {key: value for key, value in given.items() if key not in generator.settings.sizes}
    # In a file, a comma is text where the key takes text.
    values = {k: v if _is_text(generator.settings, k, v) else _listed(k, v) for k, v in given.items()} | changes
    option_keys = {key for kind in arms.kinds() for key in kind.options.model_fields}
    known = {*Design.model_fields, *generator.settings.model_fields, *option_keys, *also}
    for key in _MODEL_SETTINGS:
        if key in values and key not in known:
            raise InputError(f"{key} is a setting of the model. Give it with -M {key}=... (model_options= in Python).")
    refuse_unknown(values, known)
    values = {**generator.complete(values), **values}
    design, rest = take(Design, values)
    for arm in design.arms:
        arms.kind_of(arm)
    options = {key: value for key, value in rest.items() if key in option_keys}
    for kind in arms.kinds():
        take(kind.options, options)
    settings = {key: value for key, value in rest.items() if key in generator.settings.model_fields}
    task = Task(generator, settings, design.items, design.share)
    if (trials := design.items * design.repeats * len(design.arms) * len(task.conditions)) > MAX_TRIALS:
        raise InputError(f"The study has {trials:,} trials; the limit is {MAX_TRIALS:,}. Lower items, or sweep less.")
    return Study(design, task, options)


def template(source: str) -> str:
    """A study as YAML to edit. It has no `name`, so that a copy runs into a folder of its own."""
    try:
        values = load_study(source).resolved()
    except InputError:
        if source not in built_in():
            raise
        return read_text(locate(source))  # its defaults depend on the user's data
    return _as_yaml({key: value for key, value in values.items() if key != "name"})


def _as_yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def _is_text(settings: type[Options], key: str, value: Any) -> bool:
    field = settings.model_fields.get(key)
    return isinstance(value, str) and (field is None or str in (field.annotation, *get_args(field.annotation)))


def _listed(key: str, value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, tuple | range) or hasattr(value, "tolist"):
        return value.tolist() if hasattr(value, "tolist") else list(value)
    if key in _NEVER_LISTS or key.endswith("_column"):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = read_yaml(value, f"The value of {key}")
    elif isinstance(value, str) and "," in value:
        value = [part for part in map(str.strip, value.split(",")) if part]
    if isinstance(value, list) and any(isinstance(part, str) and re.fullmatch(r"0\d\d", part) for part in value[1:]):
        shown = ",".join(map(str, value))[:60]
        raise InputError(f"{key}={shown} is ambiguous: a comma makes a list. Write 4,000 as 4000 or 4K.")
    return value
