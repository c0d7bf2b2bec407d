"""A fine-tuning's folder: the adapter, its record, and checkpoints while it is unfinished."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poisoncurve.errors import InputError, brief
from poisoncurve.records import Instance
from poisoncurve.sources.files import read_text, write_text

FORMAT = 1
RECORD, CHECKPOINTS = "training.json", "checkpoints"
_KINDS = {"recipe": dict, "heads": dict, "finished": bool}


@dataclass(frozen=True)
class Trained:
    """`record` is training.json: the recipe, the heads, and the mean of each term over every ten steps."""

    folder: Path
    record: dict[str, Any]

    @property
    def model(self) -> str:
        """The name to run it under."""
        return f"hf/{self.folder}"


def read(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(folder / RECORD))
        if record["format"] > FORMAT:
            raise InputError(f"{folder} was written by a later poisoncurve. Upgrade to open it.")
        for key, kind in _KINDS.items():
            if not isinstance(record[key], kind):
                raise TypeError(f"{key} is no {kind.__name__}")
        return record
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder / RECORD} is damaged ({brief(error)}). Choose another --out.") from None


def wording_in(folder: Path) -> int | None:
    """The version of the built-in prompt that the folder's training began with. A recipe of 0.1 names none."""
    return read(folder)["recipe"].get("wording", 1) if (folder / RECORD).is_file() else None


def write(folder: Path, record: dict[str, Any]) -> None:
    write_text(folder / RECORD, json.dumps({"format": FORMAT} | record, indent=1) + "\n")


def earlier(folder: Path, recipe: dict[str, Any], begun: bool) -> dict[str, Any] | None:
    """The record of this same training, if the folder has one. Refuses a folder that holds anything else of worth."""
    if not (folder / RECORD).exists():
        # Under torchrun, the main process may write the record at any moment.
        if any(path.name != RECORD for path in folder.glob("[!.]*")):
            raise InputError(f"{folder} holds files that no training wrote. Choose an empty or new --out.")
        return None
    record = read(folder)
    # An earlier release's record lacks the later keys. Its `instances` still tell whether the training is the same.
    changed = next((key for key, value in recipe.items() if record["recipe"].get(key, value) != value), None)
    if changed and (begun or record["finished"]):
        raise InputError(f"{folder} holds a training that differs in {changed!r}. Choose another --out.")
    return None if changed else record


def finish(folder: Path, model: Any, tokenizer: Any, record: dict[str, Any], taught: Iterable[Instance]) -> None:
    """Saves the adapter, and what it must be loaded with. The checkpoints go only once that is done."""
    from poisoncurve.adapters.hf.loading import TRAINED_WITH, question_key

    needed = {key: record["recipe"][key] for key in ("weights", "rope", "config")}
    write_text(folder / TRAINED_WITH, json.dumps(needed | {"questions": sorted(set(map(question_key, taught)))}))
    write_text(folder / "tokenizer.json", tokenizer.backend_tokenizer.to_str())  # for `tokenizer: hf/DIR` in a study
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # peft's blank model card
    write(folder, record)
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
