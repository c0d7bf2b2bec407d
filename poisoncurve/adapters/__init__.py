"""The models. A module here with an `ADAPTER` serves the model names that start with its file's name."""

from collections.abc import Iterable, Mapping
from typing import Any

from poisoncurve import plugins
from poisoncurve.adapters.base import Model, ModelOptions
from poisoncurve.adapters.function import Function, FunctionModel
from poisoncurve.errors import InputError
from poisoncurve.settings import refuse_keys, validate

__all__ = ["Model", "open_model"]

_BUILT_IN = ("hf", "sim", "openai", "anthropic")
_WHAT = "model setting"
_CONDUCT = ("base_url", "concurrency", "batch")
"""Settings with options of their own. They say how to reach a model, and change no reply."""


def open_model(model: str | Function | Model, options: Mapping[str, Any] | None = None) -> Model:
    """The adapter for `KIND/NAME` or for a function, with the model-side settings that `-M` gives."""
    options = dict(options or {})
    if isinstance(model, Model):
        refuse_keys(options, "cannot change a model that is already open. Give it where the model is made.")
        return model
    if callable(model):
        _refuse_conduct(options, ("base_url", "batch"))
        return FunctionModel(model, options)
    kind, _, name = str(model).partition("/")
    if not name:
        raise InputError(
            f"The model {model!r} needs its kind in front: hf/ORG/NAME, openai/NAME, anthropic/NAME or sim/NAME."
        )
    if kind in ("hf", "sim"):
        _refuse_conduct(options, _CONDUCT)
    common = validate(ModelOptions, {key: options[key] for key in ModelOptions.model_fields if key in options}, _WHAT)
    adapter = plugins.find("poisoncurve.adapters", "ADAPTER", kind)
    own = dict(options)
    if kind not in _BUILT_IN:  # the second try is the runner's work, so a package's adapter need not know the key
        own.pop("retry_tokens", None)
    opened: Model = adapter(name, own)
    if common.retry_tokens is not None:
        opened.retry_tokens = common.retry_tokens
    if common.window is not None:
        opened.window = common.window
    opened.given = {key: value for key, value in options.items() if key not in _CONDUCT}
    return opened


def _refuse_conduct(options: Mapping[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        if key in options:
            raise InputError(
                f"--{key.replace('_', '-')} is for a model behind an API. "
                "Leave it out, or name one: -m openai/NAME or -m anthropic/NAME."
            )
