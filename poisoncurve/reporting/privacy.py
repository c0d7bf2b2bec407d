"""What may be said in public of a run's settings: which data sets forbid it, and its keys without paths or own text."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, get_args

import yaml
from huggingface_hub import constants as hub

from poisoncurve import arms, plugins
from poisoncurve.errors import InputError
from poisoncurve.records import digest
from poisoncurve.runner.folder import STUDY, Run
from poisoncurve.settings import NULLS, read_yaml
from poisoncurve.sources.files import read_text
from poisoncurve.study import FILE_KEYS, built_in, read_study

_OWN_TEXT = ("prompt", "system", "description")
# Keys of a study whose value names something, such as a scorer or a checkpoint. Any other text may be the user's own.
_NAMES = ("name", "generator", "arms", "dataset", "task", "distractors", "tokenizer", "encoder", "reranker")
# Likewise for a model's settings, and for the parameters that are sent to a server.
_MODEL_CHOICES = (
    *("weights", "revision", "dtype", "device", "rope_type"),
    *("effort", "reasoning_effort", "thinking", "type", "mode", "ttl"),
)
_NUMBERS = re.compile(r"(?:-?\d+(?:\.\d+)?(?:e-?\d+)?[KM]?(?:,|$))+|true|false", re.I)
_WORD = re.compile(r"[\w.:+-]{1,80}")
_HIDDEN = re.compile(r"\(private(?: [\da-f]{8})?\)")
_ROOTED = re.compile(r"(?:hf/)?(?:/|\\\\|(?:~\w*|\.\.?|[A-Za-z]:)[/\\]).*\w.*")
_HUB_NAME = re.compile(r"(?:hf/)?(\w[\w.-]*)/(\w[\w.-]*)(?::[\w.-]+){0,2}")
_HUB_COMMIT = re.compile(r"[\da-f]{40}")
_WEIGHTS_FILES = (".gguf", ".bin", ".safetensors", ".pt")


def withheld(run: Run) -> str | None:
    """Why the run's questions and replies may never be published, as a sentence, or None if its owner may choose.

    A data set declares this itself. It counts where the study names it as `dataset`, or reads a file named after it.
    """
    keys = typed_keys(run)
    if not keys:
        return f"Its {STUDY} is damaged, so the terms of its data are not known."
    datasets = _datasets()
    given = keys.get("dataset") or []
    named = [str(name) for name in (given if isinstance(given, list) else [given])]
    files = [file_name(str(keys.get(key) or "")) for key in FILE_KEYS]
    file_words = re.findall(r"[a-z]+", " ".join(files).lower())
    reasons = [datasets[name].withheld for name in [*named, *file_words] if name in datasets]
    if keys.get("generator") == "selection":
        absent = [name for name in named if name not in datasets]
        reasons += [f"The {name} data set is not installed, so its terms are not known." for name in absent]
    return " ".join(dict.fromkeys(filter(None, reasons))) or None


def stored_keys(run: Run) -> dict[str, Any]:
    """Every key of the run's study.yaml, as text, or none if it is damaged. This needs no generator and no data."""
    path = run.folder / STUDY
    try:
        keys = read_yaml(read_text(path), str(path))
    except InputError:
        return {}
    return keys if isinstance(keys, dict) else {}


def typed_keys(run: Run) -> dict[str, Any]:
    """Like `stored_keys`, with numbers, switches and nulls as such, so that they can be written out as they were."""
    as_text = stored_keys(run)
    if not as_text:  # the file is damaged, or is YAML that is unsafe to expand
        return {}
    try:
        return dict(yaml.safe_load(read_text(run.folder / STUDY)))
    except (yaml.YAMLError, ValueError):  # edited by hand
        return as_text


def portable_keys(study_keys: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with each local path reduced to its file name. The user's own text stays."""

    def portable(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [portable(key, part) for part in value]
        if isinstance(value, dict):
            return portable_keys(value)
        return file_name(value) if is_path(key, value) else value

    return {key: portable(key, value) for key, value in study_keys.items()}


def public_keys(study_keys: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with each local path reduced to its file name, and the user's own text reduced to a hash.

    Equal texts get equal hashes, so two studies can still be told apart. Numbers and poisoncurve's own texts stay.
    """
    known = _known_texts()

    def public(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [public(key, part) for part in value]
        if _says_nothing(value):
            return value
        if not isinstance(value, str) or "://" in value or _HIDDEN.fullmatch(value):
            return hidden(value)
        if (key, value) in known:
            return value
        if key in FILE_KEYS or is_path(key, value) or (key in _NAMES and re.search(r"[/\\]", value)):
            return file_name(value)
        return value if key in _NAMES else hidden(value)

    return {key: public(key, value) for key, value in study_keys.items()}


def public_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A model's settings with each value reduced to a hash, unless it is a number, a switch or a well-known choice."""

    def public(key: str, value: Any) -> Any:
        if isinstance(value, dict) and all(_WORD.fullmatch(name) for name in value):
            return public_options(value)
        if _says_nothing(value) or (key in _MODEL_CHOICES and isinstance(value, str) and _WORD.fullmatch(value)):
            return value
        return hidden(value)

    return {key: public(key, value) for key, value in options.items()}


def portable_name(model: Mapping[str, Any]) -> str:
    """The name in a summary's `model`, with a path reduced to its last part: `hf//home/me/ckpt` gives `hf/ckpt`."""
    kind, _, name = model["name"].partition("/")
    # A folder's weights are named by their hash, and the hub's by their commit.
    in_folder = kind == "hf" and not _HUB_COMMIT.fullmatch(str(model["variant"].get("weights")))
    return f"{kind}/{_last_part(name)}" if in_folder or is_path("model", name) else model["name"]


def public_name(model: Mapping[str, Any]) -> str:
    """Like `portable_name`, and also for a URL, or what may be the relative path of a server's checkpoint."""
    kind, _, name = model["name"].partition("/")
    if "://" in name:
        return f"{kind}/{hidden(name)}"
    if name.count("/") > 1 or "\\" in name or name.endswith(_WEIGHTS_FILES):
        return f"{kind}/{_last_part(name)}"
    return portable_name(model)


def hidden(value: Any) -> str:
    """What stands in public for a private value."""
    text = str(value)
    return text if _HIDDEN.fullmatch(text) else f"(private {digest(text)[:8]})"


def is_path(key: str, value: Any) -> bool:
    """Whether the value of a setting names a file or folder on its author's machine."""
    if not isinstance(value, str) or value in NULLS or key in _OWN_TEXT or key.endswith("_column"):
        return False
    if _ROOTED.fullmatch(value):
        return True
    if key in FILE_KEYS and not value.startswith("hf/"):
        return True
    if value.startswith("hf/") and not _HUB_NAME.fullmatch(value):
        return True
    relative = value.removeprefix("hf/")
    return "/" in relative.strip("/") and os.path.exists(relative)  # noqa: PTH110 (Path.exists raises on long text)


def file_name(source: str) -> str:
    """A path's last part, after any `hf/`. A name on the Hugging Face hub stays whole.

    `ORG/NAME` could also be a relative path, so it counts as the hub's only if this machine has fetched it from there.
    """
    match = _HUB_NAME.fullmatch(source)
    if match and any(Path(hub.HF_HUB_CACHE).glob(f"*--{match[1]}--{match[2]}")):
        return source
    prefix = "hf/" if source.startswith("hf/") else ""
    return prefix + _last_part(source.removeprefix(prefix))


def _last_part(path: str) -> str:
    return PureWindowsPath(f"./{path}").name or "."  # a Windows path splits at both kinds of slash


def _says_nothing(value: Any) -> bool:
    if isinstance(value, str):
        return value in NULLS or bool(_NUMBERS.fullmatch(value))
    return value is None or isinstance(value, int | float)


@cache
def _known_texts() -> frozenset[tuple[str, str]]:
    """Keys with the texts that no user wrote: their defaults and choices, and their values in the built-in studies."""
    groups: list[Any] = [kind.options for kind in arms.kinds()]
    generators = plugins.discover("poisoncurve.generators", "GENERATOR")
    groups += [generator.settings for generator in generators.values()]
    pairs = [pair for name in built_in() for pair in read_study(name).items()]
    for group in groups:
        for key, field in group.model_fields.items():
            pairs += [(key, value) for value in (field.default, *_choices(field.annotation))]
    return frozenset((key, value) for key, value in pairs if isinstance(value, str))


def _choices(annotation: Any) -> list[str]:
    """The values of each Literal within a type."""
    if isinstance(annotation, str):
        return [annotation]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


@cache
def _datasets() -> dict[str, Any]:
    return plugins.discover("poisoncurve.sources.problems", "DATASET")
