"""Retrieval heads: those that look at the evidence as the model states its answer."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.adapters.hf.engine import Job
from poisoncurve.adapters.hf.model import LocalModel
from poisoncurve.adapters.hf.tokens import tokenize, value_step
from poisoncurve.errors import InputError
from poisoncurve.evaluators.outcomes import find_judge
from poisoncurve.records import Instance, Request
from poisoncurve.thinking import visible

Head = tuple[int, int]
"""A layer, and a head in it."""

_SPARE_WORDS = 2


def answer_step(chat: Chat, job: Job, instance: Instance) -> int | None:
    """The step at which a reply starts to state its value, right or wrong. None if it states none."""
    text = visible(chat.text(job.output))
    values = [*instance.answers, *(decoy.value for decoy in instance.decoys)]
    if (step := value_step(chat, job.output, values)) is not None:
        return step
    if all(answer.isdecimal() for answer in instance.answers):
        return value_step(chat, job.output, set(re.findall(r"\d+", text)) - set(re.findall(r"\d+", instance.question)))
    # To guess where the value starts in a whole sentence, and only in wrong replies, would flatter the margin.
    verdict, longest = (
        find_judge(instance.judge)(text, instance),
        max(len(answer.split()) for answer in instance.answers),
    )
    bare = verdict.outcome != "abstained" and len(verdict.answer.split()) <= longest + _SPARE_WORDS
    return value_step(chat, job.output, [verdict.answer]) if bare else None


def retrieval_scores(
    model: LocalModel, requests: Sequence[Request], advance: Callable[[], None] = lambda: None
) -> NDArray[np.float64]:
    """Layer by head: the mean weight on the evidence at the step that emits the value, or else at the first step."""
    masses = []
    for request, _, job in model.decode([one for one in requests if one.instance and one.instance.gold], watch=True):
        if job and job.trace and request.instance:
            step = answer_step(model.chat, job, request.instance) or 0
            gold = np.flatnonzero(np.isin(tokenize(model.chat, request).passages, request.instance.gold or ()))
            readings = (job.trace.read(layer, [step]) for layer in range(len(job.trace.cache.windows)))
            masses.append(torch.stack([one.weights[0, :, 0].cpu()[:, gold].sum(dim=1) for one in readings]))
        advance()
    if not masses:
        raise InputError("Retrieval heads need development items that fit the window and whose evidence is known.")
    return torch.stack(masses).double().mean(dim=0).numpy()


def top_heads(scores: NDArray[np.float64], count: int) -> list[Head]:
    best = np.argsort(-scores, axis=None, kind="stable")[:count].tolist()
    return [divmod(index, scores.shape[1]) for index in best]


def choose_heads(model: LocalModel, requests: Sequence[Request], count: int = 8) -> list[Head]:
    """The `count` best heads on `requests`, which should come from the development split."""
    return top_heads(retrieval_scores(model, requests), count)
