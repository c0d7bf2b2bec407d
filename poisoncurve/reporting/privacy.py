"""What may be said in public of a run's study: which data sets forbid it, and its keys without paths or own text."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from huggingface_hub import constants as hub

from poisoncurve import arms, plugins
from poisoncurve.errors import InputError
from poisoncurve.records import digest
from poisoncurve.runner.folder import STUDY, Run
from poisoncurve.settings import NULLS, read_yaml
from poisoncurve.sources.files import read_text
from poisoncurve.study import built_in, read_study

_OWN_TEXT = ("prompt", "system", "description")
_FILES = ("data", "corpus", "squad", "hotpotqa", "essays", "predictor")
_WORD = re.compile(r"[\w.,:+%=-]{0,80}")
_ROOTED = re.compile(r"(?:hf/)?(?:[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\])")
_HUB_NAME = re.compile(r"(?:hf/)?(\w[\w.-]*)/(\w[\w.-]*)(?::[\w.-]+){0,2}")


def withheld(run: Run) -> str | None:
    """Why the run's questions and replies may never be published, as a sentence, or None if its owner may choose.

    A data set declares this itself. It counts where the study names it as `dataset`, or reads a file named after it.
    """
    keys = stored_keys(run)
    datasets = _datasets()
    named = [name for name in _as_list(keys.get("dataset")) if name not in NULLS]
    files = [file_name(str(keys.get(key, ""))) for key in _FILES]
    file_words = re.findall(r"[a-z]+", " ".join(files).lower())
    reasons = [datasets[name].withheld for name in [*named, *file_words] if name in datasets]
    if keys.get("generator") == "selection":
        absent = [name for name in named if name not in datasets]
        reasons += [f"The {name} data set is not installed, so its terms are not known." for name in absent]
    return " ".join(dict.fromkeys(filter(None, reasons))) or None


def stored_keys(run: Run) -> dict[str, Any]:
    """Every key of the run's study.yaml, as text. This needs neither the study's generator nor its data."""
    path = run.folder / STUDY
    keys = read_yaml(read_text(path), str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} is damaged. Run the study again to rewrite it.")
    return keys


def portable_keys(study_keys: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with each local path reduced to its file name. The user's own text stays."""
    ours = _our_values(str(study_keys.get("generator")))

    def portable(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [portable(key, part) for part in value]
        if isinstance(value, dict):
            return {name: portable(name, part) for name, part in value.items()}
        if isinstance(value, str) and (key, value) not in ours and _is_path(key, value):
            return file_name(value)
        return value

    return {key: portable(key, value) for key, value in study_keys.items()}


def public_keys(study_keys: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with each local path reduced to its file name, and the user's own text reduced to a hash.

    Equal texts get equal hashes, so two studies can still be told apart. poisoncurve's own texts stay.
    """
    ours = _our_values(str(study_keys.get("generator")))

    def public(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [public(key, part) for part in value]
        if isinstance(value, dict):
            return hidden(value)
        if not isinstance(value, str) or value in NULLS or (key, value) in ours:
            return value
        if _is_path(key, value):
            return file_name(value)
        if key in _OWN_TEXT or key.endswith("_column"):
            return hidden(value)
        # Any other key may be an outside package's. One word is a choice among options, and more is someone's text.
        return value if key == "name" or _WORD.fullmatch(value) else hidden(value)

    return {key: public(key, value) for key, value in study_keys.items()}


def hidden(value: Any) -> str:
    """What stands in public for a private value."""
    return f"(private {digest(value)[:8]})"


def file_name(source: str) -> str:
    """A path's last part, after any `hf/`. A name on the Hugging Face hub stays whole.

    `ORG/NAME` could also be a relative path, so it counts as the hub's only if this machine has fetched it from there.
    """
    match = _HUB_NAME.fullmatch(source)
    if match and any(Path(hub.HF_HUB_CACHE).glob(f"*--{match[1]}--{match[2]}")):
        return source
    prefix = "hf/" if source.startswith("hf/") else ""
    return prefix + PureWindowsPath("./" + source.removeprefix(prefix)).name  # it splits at both kinds of slash


def _is_path(key: str, value: str) -> bool:
    if key in _OWN_TEXT or key.endswith("_column") or "://" in value or value in NULLS:
        return False
    if key in _FILES or _ROOTED.match(value) or value.startswith("hf/"):
        return True
    return "/" in value and not re.search(r"\s", value)


@cache
def _our_values(generator: str) -> frozenset[tuple[str, str]]:
    """The keys with the texts that poisoncurve gives them: defaults, and those of the built-in studies."""
    groups: list[Any] = [kind.options for kind in arms.kinds()]
    generators = plugins.discover("poisoncurve.generators", "GENERATOR")
    if generator in generators:
        groups.append(generators[generator].settings)
    pairs = [(key, field.default) for group in groups for key, field in group.model_fields.items()]
    pairs += [pair for name in built_in() for pair in read_study(name).items()]
    return frozenset((key, value) for key, value in pairs if isinstance(value, str))


@cache
def _datasets() -> dict[str, Any]:
    return plugins.discover("poisoncurve.sources.problems", "DATASET")


def _as_list(value: Any) -> list[str]:
    return [str(part or "") for part in (value if isinstance(value, list) else [value])]
