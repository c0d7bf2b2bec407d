"""A simulated model that answers by the process of CP Theorem 1, for tests and planning."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import special

from poisoncurve.adapters.base import Model, ModelOptions
from poisoncurve.records import Instance, Reply, Request, Usage
from poisoncurve.settings import validate
from poisoncurve.sources import draws

_ABSTAIN = "I do not know."
_INVENTED, _INVENTS = "This sentence is in no context.", 0.1


class SimulatedOptions(ModelOptions):
    gamma: float = Field(3.5, description="The gold's attention logit.")
    sigma: float = Field(1.0, gt=0, description="The spread of the other passages' logits.")
    tau: float = Field(0.5, gt=0, description="The softmax temperature.")
    rho: float = Field(0.9, gt=0, lt=1, description="The attention mass with which the gold is surely used.")
    a0: float = Field(0.1, ge=0, le=1, description="The chance of a right answer below that mass.")
    filler: float = Field(-3.0, description="The mean logit of a passage that is no decoy. A decoy's is 0.")


class SimulatedModel(Model):
    """It is told which passages are gold, and reads no text. Its name seeds its draws."""

    simulated = True
    free = True

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.options = validate(SimulatedOptions, options, "model setting")
        super().__init__(
            f"sim/{name}", self.options.model_dump(exclude=set(ModelOptions.model_fields)), self.options.window
        )
        self.retry_tokens = self.options.retry_tokens

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        for request in requests:
            yield request, Reply(self._answer(request), usage=Usage(input=request.tokens, output=1), cost=0.0)

    def _answer(self, request: Request) -> str:
        instance = request.instance
        if instance is None or (instance.gold == () and not instance.decoys) or not len(instance.haystack):
            return _ABSTAIN
        drawn = draws.uniform(len(instance.haystack) + 2, self.name, request.prompt_hash, request.repeat)
        right, logits = self._attend(instance, drawn[:-1])
        right &= instance.gold != ()
        rival = max(instance.decoys, key=lambda decoy: logits[decoy.position], default=None)
        if stage := instance.facts.get("stage"):
            mistake = rival.position if rival else int(np.argmax(logits))
            return _play(stage, instance, (instance.gold or ()) if right else (mistake,), right, drawn[-1])
        if not right:
            return rival.value if rival else _ABSTAIN
        answer = ", ".join(instance.answers) if instance.facts.get("every") else instance.answers[0]
        return f"{answer} [{instance.facts['record']}]" if "record" in instance.facts else answer

    def _attend(self, instance: Instance, drawn: NDArray[np.float64]) -> tuple[bool, NDArray[np.float64]]:
        """Whether the evidence is used, and each passage's logit as a rival."""
        options = self.options
        luck, logits = drawn[0], options.sigma * special.ndtri(drawn[1:]) + options.filler
        logits[[decoy.position for decoy in instance.decoys]] -= options.filler
        mass = special.softmax(np.append(np.delete(logits, instance.gold or ()), options.gamma) / options.tau)[-1]
        used = mass >= options.rho and not instance.facts.get("incomplete")
        if "chance" in instance.facts:  # a guess among the candidates that the arm has left
            return bool(luck < max(instance.facts["chance"], 1 / (len(instance.decoys) + 1))), logits
        return bool(used or luck < options.a0), logits


def _play(stage: str, instance: Instance, attended: Sequence[int], right: bool, luck: float) -> str:
    """A stage of `+quote` or `+verify`. It quotes what it attended to, at times invents a quote, and audits noisily."""
    if stage == "audit":
        return json.dumps({"follows": round(50 * luck + (50 if right else 20)), "rival": 10})
    quotes = [" ".join(instance.haystack[position].text.split()) for position in attended]
    quotes += [_INVENTED] if luck < _INVENTS else []
    if stage == "state":
        return json.dumps({"support": quotes, "conflicts": [], "claims": [], "abstain": False})
    return "\n".join(quotes)


ADAPTER = SimulatedModel
