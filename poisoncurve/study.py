"""A study: one generator, its settings and the arms. It is data, and holds no model, endpoint or key."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import Field, field_validator

from poisoncurve import arms, plugins
from poisoncurve.arms import unused as unused_by_arms
from poisoncurve.errors import InputError, notify, unknown
from poisoncurve.generators import Generator, Task
from poisoncurve.generators.unused import NEEDS
from poisoncurve.settings import NULLS, Count, Options, read_yaml, refuse_keys, refuse_unknown, take
from poisoncurve.sources.files import read_text
from poisoncurve.thousands import refuse_thousands

BUILT_IN = Path(__file__).parent / "studies"
MAX_TRIALS = 2_000_000
MAX_STUDY_CHARACTERS = 1_000_000

FILE_KEYS = ("data", "corpus", "squad", "hotpotqa", "essays", "predictor")
_NEVER_LISTS = (*FILE_KEYS, "tokenizer", "system", "prompt", "description", "name")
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
        return {name: self.build_arm(name, model) for name in self.design.arms}

    def build_arm(self, name: str, model: Any = None) -> arms.Arm:
        return arms.build_arm(name, self.task, self.design.max_output_tokens, self.arm_options, model)

    def resolved(self) -> dict[str, Any]:
        """Every key with its value: loading this gives the same study."""
        options = dict(self.arm_options)
        for name in self.design.arms:
            with suppress(InputError):  # a stored study may name an arm that is not installed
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
        return as_yaml(self.resolved())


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
    for key in FILE_KEYS:
        if isinstance(data := values.get(key), str) and data and os.path.exists(path.parent / data):  # noqa: PTH110
            values[key] = str(path.parent / data)
    return {"name": path.stem} | values


def wording_of(keys: Mapping[str, Any]) -> Any:
    """The version of the built-in prompt that a study's keys ask for, if any. 0.1 wrote `prompt: null` for its own."""
    if "wording" in keys:
        return keys["wording"]
    return 1 if keys.get("prompt", "absent") in (None, "null") else None


def load_study(
    source: str | Path | Mapping[str, Any] | Study,
    overrides: Mapping[str, Any] | None = None,
    also: Iterable[str] = (),
    *,
    stored: bool = False,
) -> Study:
    """A built-in study, a YAML file or a mapping, with `overrides` on top. In an override, a comma makes a list.

    `also` has the keys that the caller took out for itself, which an unknown key may have been meant for. `stored` is
    for the study of a finished run, whose arms need not be installed: they are looked up only when they are built.
    """
    if isinstance(source, Study):
        refuse_keys(overrides, "cannot change a study that is already loaded.")
        return source
    given = dict(source) if isinstance(source, Mapping) else read_study(source)
    changes = {key: _listed(key, value) for key, value in (overrides or {}).items()}
    generator = _generator(given | changes)
    values = _merged(generator, given, changes)

    own_keys = {*Design.model_fields, *generator.settings.model_fields}
    option_keys = {key for kind in arms.kinds() for key in kind.options.model_fields}
    if stored:
        option_keys |= values.keys() - own_keys
    _refuse_unknown(values, {*own_keys, *option_keys, *also})

    design, rest = take(Design, {**generator.complete(values), **values})
    options = {key: value for key, value in rest.items() if key in option_keys}
    if not stored:
        for arm in design.arms:
            arms.kind_of(arm)
        for kind in arms.kinds():
            take(kind.options, options)
    settings = {key: value for key, value in rest.items() if key in generator.settings.model_fields}
    study = Study(design, Task(generator, settings, design.items, design.share), options)
    if not stored:
        _refuse_too_many_trials(study)
        _report_unused(study, values, changes)
    return study


def _generator(values: Mapping[str, Any]) -> Generator:
    for key in _MODEL_KEYS:
        if key in values:
            raise InputError(f"A study cannot set {key!r}. Give the model with -m and its endpoint with --base-url.")
    if not isinstance(values.get("generator"), str):
        raise InputError("A study needs a `generator`. `poisoncurve studies quick` prints an example.")
    return plugins.find("poisoncurve.generators", "GENERATOR", values["generator"])


def _merged(generator: Generator, given: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    if version := wording_of(given):
        given["wording"] = version
    if changes.keys() & set(generator.settings.sizes):
        given = {key: value for key, value in given.items() if key not in generator.settings.sizes}
    # In a file, a comma is text where the key takes text.
    values = {k: v if _is_text(generator.settings, k, v) else _listed(k, v) for k, v in given.items()}
    return values | dict(changes)


def _refuse_unknown(values: Mapping[str, Any], known: set[str]) -> None:
    for key in _MODEL_SETTINGS:
        if key in values and key not in known:
            raise InputError(f"{key} is a setting of the model. Give it with -M {key}=... (model_options= in Python).")
    refuse_unknown(values, known)


def _refuse_too_many_trials(study: Study) -> None:
    design = study.design
    trials = design.items * design.repeats * len(design.arms) * len(study.task.conditions)
    if trials > MAX_TRIALS:
        raise InputError(f"The study has {trials:,} trials; the limit is {MAX_TRIALS:,}. Lower items, or sweep less.")


def _report_unused(study: Study, values: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    """An override that changes nothing is refused.

    A file's key gets a notice, as one file may serve many sweeps. So does an arm's, as one script may try many arms.
    """
    groups = [study.task.generator.settings, *(kind.options for kind in arms.kinds())]
    defaults = {key: field.default for group in groups for key, field in group.model_fields.items()}
    for key, value in values.items():
        need = _unmet_need(study, key)
        if need is None:
            continue
        message = f"{key} has no effect in this study: it needs {need}."
        if key in changes and key not in study.arm_options:
            raise InputError(f"{message} Add that, or leave {key} out.")
        if not _is_default(value, defaults[key]):  # a printed or stored study spells out every default
            notify(message)


def _unmet_need(study: Study, key: str) -> str | None:
    """What the study lacks for `key` to have an effect, or None if it has one."""
    task = study.task
    needs = []
    if key in study.arm_options:
        if unused_by_arms.is_read(key, study.design.arms):
            return None
        needs.append(f"an arm such as {unused_by_arms.reader_of(key)}")
    if key in task.generator.settings.model_fields:
        need = NEEDS.get(study.design.generator.replace("_", "-"), {}).get(key)
        if need is None or any(need.is_met(task.settings(condition)) for condition in task.conditions):
            return None
        needs.append(need.words)
    return ", or ".join(needs) or None


def _is_default(value: Any, default: Any) -> bool:
    if default is None:
        return value is None or value in NULLS
    return str(value).removesuffix(".0") == str(default).removesuffix(".0")


def template(source: str) -> str:
    """A study as YAML to edit. It has no `name`, so that a copy runs into a folder of its own."""
    try:
        values = load_study(source).resolved()
    except InputError:
        if source not in built_in():
            raise
        return read_text(locate(source))  # its defaults depend on the user's data
    return as_yaml({key: value for key, value in values.items() if key != "name"})


def as_yaml(values: Mapping[str, Any]) -> str:
    """A study's keys as the text of a study file."""
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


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
    if not isinstance(value, str):
        return value
    refuse_thousands(key, value)
    if value.lstrip().startswith(("[", "{")):
        return read_yaml(value, f"The value of {key}")
    if "," in value:
        return [part for part in map(str.strip, value.split(",")) if part]
    return value
