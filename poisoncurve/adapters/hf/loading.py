"""Finds a model's files, and chooses its device and number format."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
import transformers
from pydantic import Field, field_validator

from poisoncurve.adapters.base import ModelOptions
from poisoncurve.adapters.hf.weights import BadWeights, load_network, merge_adapter, refuse_unknown_quantization
from poisoncurve.errors import InputError, brief, require, unknown
from poisoncurve.records import Instance, digest
from poisoncurve.settings import Count, refuse_unknown

_IDENTIFYING = (".safetensors", ".bin", ".json", ".jinja", ".model", ".py")
_RESULTS = ("summary.json", "training.json")
ADAPTER_CONFIG, TRAINED_WITH = "adapter_config.json", "model_options.json"


class LocalOptions(ModelOptions):
    device: str = Field("best", description="`cpu`, `mps`, `cuda`, `cuda:N`, or `auto` to shard over all GPUs.")
    dtype: Literal["best", "float32", "bfloat16", "float16"] = Field(
        "best", description="By default bfloat16 where the hardware has it, and otherwise float32."
    )
    revision: str | None = Field(None, description="A branch, tag or commit on the hub.")
    temperature: float = Field(0.0, ge=0, description="0 decodes greedily.")
    thinking: bool = Field(False, description="Lets a model think first, if its chat template has the switch.")
    trust_remote_code: bool = Field(False, description="Lets the model's repository run its own code.")
    batch_tokens: Count | None = Field(None, gt=0, description="The most tokens cached at once. By default what fits.")
    rope: dict[str, Any] = Field(
        {}, description='Changes to the RoPE parameters, as {"rope_type": "yarn", "factor": 4}.'
    )
    config: dict[str, Any] = Field(
        {}, description="Changes to any other fields of the model's configuration, likewise."
    )

    @field_validator("rope", "config", mode="before")
    @classmethod
    def _parsed(cls, value: Any) -> Any:
        try:
            return json.loads(value) if isinstance(value, str) else value
        except ValueError:
            raise ValueError("""it must be a JSON object inside the shell's quotes, as '{"factor": 4}'""") from None

    @field_validator("rope")
    @classmethod
    def _known_to_rope(cls, rope: dict[str, Any]) -> dict[str, Any]:
        """transformers passes over a misspelt parameter, and the run would pass for another regime."""
        if rope:
            from transformers.modeling_rope_utils import RopeParameters

            refuse_unknown(rope, RopeParameters.__annotations__, "RoPE parameter")
        for key in ("factor", "rope_theta", "original_max_position_embeddings"):
            if key in rope and not (isinstance(rope[key], int | float) and 0 < rope[key] < math.inf):
                raise ValueError(f"{key} must be a number above 0")
        return rope


class Checkpoint:
    """A model on the hub or in a folder. The weights load on first use, so a finished run never waits for them.

    A folder with a peft adapter is its base model with the adapter merged in, and its `weights` name both.
    """

    def __init__(self, source: str, options: LocalOptions) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = Path(source).expanduser()
        self.source, self.options = str(folder) if folder.is_dir() else source, options
        self.device = _device(options.device)
        self.dtype = _dtype(self.device) if options.dtype == "best" else getattr(torch, options.dtype)
        self._access = {"revision": options.revision, "trust_remote_code": options.trust_remote_code}
        self._base: Checkpoint | None = None
        self._taught: frozenset[str] = frozenset()
        if (folder / ADAPTER_CONFIG).is_file():
            self._open_adapter(folder)
            return
        if (folder / "training.json").is_file() and not (folder / "config.json").is_file():
            raise InputError(f"The training in {folder} is unfinished. Repeat its `poisoncurve train` command.")
        with self._loading():
            self.config = transformers.AutoConfig.from_pretrained(self.source, **self._access)
            refuse_unknown_quantization(self.config)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.source, **self._access)
            found = transformers.utils.cached_file(self.source, "config.json", revision=options.revision)
        self.weights = _fingerprint(folder) if folder.is_dir() else Path(found).parent.name
        self.text_config = self.config.get_text_config()
        self._reconfigure()

    @property
    def window(self) -> int | None:
        """The positions that the model was built for, stretched by a RoPE factor given with `-M`."""
        positions = getattr(self.text_config, "max_position_embeddings", None)
        if positions and "factor" in self.options.rope and "max_position_embeddings" not in self.options.config:
            return int(
                self.options.rope.get("original_max_position_embeddings", positions) * self.options.rope["factor"]
            )
        return positions

    @cached_property
    def network(self) -> Any:
        with self._loading():
            if self._base:
                return merge_adapter(self._base.network, self.source)
            return load_network(self.source, self.config, dtype=self.dtype, device_map=self.device, **self._access)

    def refuse_taught(self, instance: Instance | None) -> None:
        """Another `seed` or `held_out` splits a data set anew, and could put training questions among the items."""
        if self._taught and instance and question_key(instance) in self._taught:
            raise InputError(
                f"hf/{self.source} was trained on item {instance.item} of this study, so its score would mislead. "
                "Use the seed and held_out that are in its training.json."
            )

    def _open_adapter(self, folder: Path) -> None:
        require("train", "peft")
        with self._loading():
            adapter = json.loads((folder / ADAPTER_CONFIG).read_bytes())
            trained = json.loads((folder / TRAINED_WITH).read_bytes()) if (folder / TRAINED_WITH).is_file() else {}
            changes = {key: trained.get(key, {}) | getattr(self.options, key) for key in ("rope", "config")}
            options = self.options.model_copy(update=changes | {"revision": adapter.get("revision")})
            self._base = base = Checkpoint(adapter["base_model_name_or_path"], options)
            own = (folder / "tokenizer_config.json").is_file()
            self.tokenizer = (
                transformers.AutoTokenizer.from_pretrained(self.source, **self._access) if own else base.tokenizer
            )
        if trained.get("weights", base.weights) != base.weights:
            raise InputError(f"hf/{base.source} has changed since hf/{self.source} was trained on it. Train again.")
        self.options, self.config, self.text_config = base.options, base.config, base.text_config
        self.weights = digest(base.weights, _fingerprint(folder))
        self._taught = base._taught | frozenset(trained.get("questions", ()))

    def _reconfigure(self) -> None:
        for key, value in self.options.config.items():
            if not hasattr(self.text_config, key):
                raise unknown("configuration field", key, self.text_config.to_dict())
            setattr(self.text_config, key, value)
        if not self.options.rope:
            return
        if not (rope := getattr(self.text_config, "rope_parameters", None)):
            raise InputError(f"hf/{self.source} does not use RoPE, so -M rope does not apply.")
        # Where layers of different kinds have their own parameters, the change is to those that see everything.
        rope = rope.get("full_attention", rope)
        rope.update(self.options.rope)
        if "factor" in self.options.rope and rope.get("rope_type", "default") == "default":
            raise InputError('A RoPE factor needs a type: -M rope=\'{"rope_type": "linear", "factor": 2}\'')
        with self._loading():
            self.text_config.standardize_rope_params()

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except InputError:  # from an adapter's base model
            raise
        except BadWeights as error:
            raise InputError(f"hf/{self.source} cannot be run: {error}") from None
        except Exception as error:  # the hub, the parsers and torch have no common base
            hint = (
                "Pass -M trust_remote_code=true if you trust it." if "trust_remote_code" in str(error) else brief(error)
            )
            raise InputError(
                f"Could not load hf/{self.source}; check the name, its settings and the network. {hint}"
            ) from None


def question_key(instance: Instance) -> str:
    return digest(instance.question, instance.answers)[:16]


def _device(name: str) -> str:
    if name == "best":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        if name != "auto":
            torch.empty(0, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} cannot be used here: {brief(error)[:100]}. Try -M device=cpu.") from None
    return name


def _dtype(device: str) -> torch.dtype:
    """bfloat16 where it is native. Never float16, which overflows in models trained in bfloat16."""
    if device != "cpu" and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device != "mps" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if native else torch.float32


def _fingerprint(folder: Path) -> str:
    """Changes when anything that decides the model's replies does."""
    hashes = []
    for path in sorted(folder.iterdir()):
        if path.suffix in _IDENTIFYING and path.name not in _RESULTS:
            with path.open("rb") as file:
                hashes.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return digest(hashes)
