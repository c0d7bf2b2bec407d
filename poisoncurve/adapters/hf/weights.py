"""Loads a checkpoint's weights, and refuses one that would run with weights other than its own.

transformers fills a gap with random numbers and only logs it. The model would then score 0, as if it were poisoned.
"""

import warnings
from collections.abc import Collection
from typing import Any

import torch
import transformers


class BadWeights(Exception):
    """The message says what is wrong with the checkpoint, and what to do."""


def refuse_unknown_quantization(config: Any) -> None:
    """Raises BadWeights if transformers would pass over the quantization that `config` declares."""
    declared = _quantization(config)
    if declared is None:
        return
    from transformers.quantizers import AutoHfQuantizer

    try:
        known = AutoHfQuantizer.supports_quant_method(declared)
    except ValueError:  # no method is named, as in MLX's checkpoints
        known = False
    if not known:
        raise BadWeights(
            f"transformers cannot read its quantization (quant_method is {declared.get('quant_method')!r}). "
            "Use the unquantized model, or serve this one and give --base-url."
        )


def load_network(source: str, config: Any, **options: Any) -> Any:
    """The causal model at `source`, with every weight from its files. `options` go to `from_pretrained`."""
    # Mismatched shapes are let through here so that they can be named below.
    network, report = transformers.AutoModelForCausalLM.from_pretrained(
        source, config=config, output_loading_info=True, ignore_mismatched_sizes=True, **options
    )
    advice = "Check that its files are whole, and that config.json and -M config fit them."
    if report["mismatched_keys"]:
        name, stored, expected = min(report["mismatched_keys"])
        raise BadWeights(f"{name} has the shape {list(stored)}, and the model needs {list(expected)}. {advice}")
    missing = set(report["missing_keys"]) - _computed_buffers(network, report["missing_keys"])
    if missing:
        raise BadWeights(f"its files lack {_listed(missing)}. {advice}")
    unused = _parts_of_linear_maps(network, report["unexpected_keys"])
    if unused and _quantization(config) is None:
        raise BadWeights(f"the model would leave out {_listed(unused)}. {advice}")
    return network.eval()


def merge_adapter(network: Any, source: str) -> Any:
    """`network` with the peft adapter in the folder `source` merged in."""
    from peft import PeftModel

    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys", category=UserWarning)
        try:
            adapted = PeftModel.from_pretrained(network, source)
        except UserWarning:
            raise BadWeights("its files lack weights that adapter_config.json asks for. Train it again.") from None
    return adapted.merge_and_unload().eval()


def _quantization(config: Any) -> Any:
    own = getattr(config, "quantization_config", None)
    return own or getattr(config.get_text_config(), "quantization_config", None) or None


def _computed_buffers(network: Any, names: Collection[str]) -> set[str]:
    """The buffers among `names` that follow from the configuration, such as a table of decay rates.

    A learned buffer, such as a router's bias, starts as all zeros or all ones.
    """
    return {
        name
        for name, buffer in network.named_buffers(remove_duplicate=False)
        if name in names and not (buffer == 0).all() and not (buffer == 1).all()
    }


def _parts_of_linear_maps(network: Any, names: Collection[str]) -> set[str]:
    """The biases and scales among `names`. A whole part that the model lacks, such as a vision tower, does no harm."""
    linear = {name for name, module in network.named_modules() if isinstance(module, torch.nn.Linear)}
    return {name for name in names if name.rpartition(".")[0] in linear}


def _listed(names: Collection[str]) -> str:
    others = len(names) - 1
    return f"{min(names)} and {others:,} more" if others else min(names)
