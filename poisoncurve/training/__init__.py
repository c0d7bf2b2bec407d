"""Anti-poison fine-tuning. `losses` has the loss functions, for use in any training loop."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poisoncurve import DEFAULT_MODEL
from poisoncurve.adapters import open_model
from poisoncurve.errors import InputError, notify, require
from poisoncurve.runner.folder import default_folder
from poisoncurve.settings import take
from poisoncurve.study import load_study
from poisoncurve.training.folder import Trained, wording_in
from poisoncurve.training.options import TrainingOptions

__all__ = ["Trained", "TrainingOptions", "train"]


def train(
    study: str | Path | Mapping[str, Any],
    model: str = DEFAULT_MODEL,
    out: str | Path | None = None,
    *,
    model_options: Mapping[str, Any] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Trained:
    """Fine-tunes a local model on a study's train split, or continues to. The result's `model` is a name to run.

    `settings` are the fields of TrainingOptions and the study's keys, as with `--set`.
    """
    options, overrides = take(TrainingOptions, settings)
    for key, rival in (("steps", "epochs"), ("layers", "heads")):
        if getattr(options, key) and rival in settings:
            notify(f"{rival} has no effect here: {key} takes its place.")
    loaded = load_study(study, overrides, also=TrainingOptions.model_fields)
    if not (isinstance(model, str) and model.startswith("hf/")):
        raise InputError(f"Only a local model can be trained, not {model}. Give -m hf/ORG/NAME or hf/PATH.")
    require("train", "torch", "transformers", "accelerate", "peft")
    from poisoncurve.training.fit import fit

    opened: Any = open_model(model, model_options)
    default = default_folder(loaded, opened)
    folder = default.with_name(f"{default.name}-trained") if out is None else Path(out).expanduser()
    return fit(loaded.in_wording(wording_in(folder)), opened, options, folder, progress)
