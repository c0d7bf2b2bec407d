"""LoRA on transformers' Trainer, which brings checkpoints, resuming and several devices."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from poisoncurve.adapters.hf.loading import Checkpoint
from poisoncurve.adapters.hf.model import is_out_of_memory
from poisoncurve.errors import InputError, RunError, brief
from poisoncurve.training.examples import Example
from poisoncurve.training.objective import Heads, objective
from poisoncurve.training.options import TrainingOptions

_LOG_EVERY = 10


def arguments(options: TrainingOptions, folder: Path, device: str, seed: int) -> Any:
    """Under `torchrun`, making these joins the other processes and chooses this one's device."""
    made = transformers.TrainingArguments(
        output_dir=str(folder),
        per_device_train_batch_size=1,
        gradient_accumulation_steps=options.haystacks_per_step,
        num_train_epochs=options.epochs,
        max_steps=options.steps or -1,
        learning_rate=options.learning_rate,
        save_steps=options.save_every,
        save_total_limit=2,
        logging_steps=_LOG_EVERY,
        logging_nan_inf_filter=False,
        seed=seed % 2**32,
        use_cpu=device == "cpu",
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
    )
    made._n_gpu = min(made.n_gpu, 1)  # or Trainer would split one sequence's inputs among all GPUs with DataParallel
    return made


def with_lora(checkpoint: Checkpoint, options: TrainingOptions, seed: int) -> Any:
    """The checkpoint's network with new LoRA weights, and all else frozen."""
    network, targets = checkpoint.network, []
    decoder = set(network.get_decoder().modules())
    for name, module in network.named_modules():
        layer = re.search(r"\.(\d+)\.", name)
        wanted = options.lora_on == "all" or re.search("attn|attention", name)
        linear = isinstance(module, torch.nn.Linear | Conv1D) and module in decoder
        if linear and wanted and layer and int(layer[1]) >= options.lora_from:
            targets.append(name)
    if not targets:
        raise InputError(f"hf/{checkpoint.source} has no linear maps to train under lora_on={options.lora_on}.")
    if options.recompute:
        network.activation_checkpointing_enable({"use_reentrant": False})
        network.disable_input_require_grads()  # which would carry the backward pass below `lora_from`
    torch.manual_seed(seed % 2**32)
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=options.rank,
        lora_alpha=2 * options.rank,
        target_modules=targets,
        fan_in_fan_out=isinstance(network.get_submodule(targets[0]), Conv1D),
    )
    model = peft.get_peft_model(network, config)
    local, saved = Path(checkpoint.source).is_dir(), model.peft_config["default"]
    saved.base_model_name_or_path = str(Path(checkpoint.source).resolve()) if local else checkpoint.source
    saved.revision = None if local else checkpoint.weights
    return model


class AntiPoisonTrainer(transformers.Trainer):
    """A batch is one Example. Each term's mean goes into the log beside the loss."""

    loss_is_scaled_for_ga = False

    def __init__(self, heads: Heads, options: TrainingOptions, encode: Callable[[Any], Example], **kwargs: Any) -> None:
        super().__init__(data_collator=lambda groups: encode(groups[0])._asdict(), **kwargs)
        self.heads, self.options = heads, options
        self._terms: dict[str, list[float]] = defaultdict(list)
        self.remove_callback(transformers.PrinterCallback)

    def training_step(self, model: Any, inputs: dict[str, Tensor], num_items_in_batch: Any = None) -> Tensor:
        example = Example(**self._prepare_inputs(inputs))
        try:
            with objective(self.model, example, self.heads, self.options) as self._objective:
                return super().training_step(model, inputs)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise RunError(
                f"Out of memory on {len(example.ids):,} tokens: {brief(error)[:100]}. "
                "Set recompute=true, raise lora_from, or train on shorter prompts."
            ) from None

    def compute_loss(self, model: Any, *_: Any, **__: Any) -> Tensor:
        terms = self._objective(model)
        loss = terms.pop("loss")
        if not loss.isfinite():
            raise RunError(f"The loss is {loss.item()} at step {self.state.global_step + 1}. Lower learning_rate.")
        for name, term in terms.items():
            self._terms[name].append(term.item())
        return loss

    def save_model(self, output_dir: str, **_: Any) -> None:
        if self.args.should_save:  # left to itself, peft asks the hub about the vocabulary at every checkpoint
            self.model.save_pretrained(output_dir, save_embedding_layers=False)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        means = {name: sum(values) / len(values) for name, values in self._terms.items()}
        self._terms.clear()
        super().log(logs | means, *args, **kwargs)


class OnStep(transformers.TrainerCallback):
    """Reports each step, and has the last one logged."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_log |= state.global_step == state.max_steps
        self._call()


def last_checkpoint(folder: Path) -> tuple[int, str | None]:
    """The step and path of the latest whole checkpoint. Trainer writes the state file last."""
    whole = []
    for path in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            whole.append((transformers.TrainerState.load_from_json(str(path)).global_step, str(path.parent)))
    return max(whole, default=(0, None))
