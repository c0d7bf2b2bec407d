"""Theory-guided selection (ED Section 5.2): of the candidates whose predicted rho passes, those with the largest
relevance times complementarity."""

import re
from collections.abc import Iterator
from itertools import islice

from poisoncurve.arms.angles import DynamicsOptions, Teacher, candidates, marked
from poisoncurve.arms.base import Answer, Arm, ArmKind, Dialogue, Setup
from poisoncurve.errors import InputError
from poisoncurve.records import Instance
from poisoncurve.thinking import visible

_NAME = re.compile(r"dynamics(?::([1-9]\d{0,3}))?")
_FIRST_BATCH = 4


def build(name: str, setup: Setup) -> Arm:
    keep, teacher = int(name.partition(":")[2] or 1), Teacher(setup)
    if setup.model is not None and not hasattr(setup.model, "checkpoint"):
        raise InputError(
            f"The {name} arm reads a model's inner states, so it needs -m hf/..., without --ray. "
            "Or leave it out with --set arms=..."
        )

    def passing(instance: Instance, answer: str, positions: list[int]) -> Iterator[tuple[int, float, float]]:
        """Position, product and predicted rho, by falling product. The predictor reads only as far as is asked for."""
        from poisoncurve.adapters.hf.correction import first_layer
        from poisoncurve.adapters.hf.predictor import Example

        products = first_layer(setup.model.checkpoint.network, marked(setup, instance, positions)).product.tolist()
        ranked = sorted(zip(positions, products, strict=True), key=lambda pair: -pair[1])
        size = max(keep, _FIRST_BATCH)
        for batch in (ranked[start : start + size] for start in range(0, len(ranked), size)):
            examples = [Example(instance.question, answer, instance.haystack[n].text) for n, _ in batch]
            for (position, product), rho in zip(batch, teacher.predictor.predict(examples).tolist(), strict=True):
                if rho > setup.options.rho_above or setup.options.rho_above == -1:
                    yield position, product, rho

    def ask(instance: Instance) -> Dialogue:
        closed = yield setup.request(setup.narrow(instance, ())[0])
        positions = candidates(instance, max(setup.options.dynamics_candidates, keep)).tolist()
        kept, details = positions[:keep], {}  # BM25's choice stands in for a plan
        if teacher.ready:
            chosen = list(islice(passing(instance, visible(closed.text), positions), keep))
            kept, products, angles = ([row[column] for row in chosen] for column in range(3))
            details = {"kept": kept, "product": products, "rho": angles, "predictor": teacher.predictor.summary}
        shown, recalled = setup.narrow(instance, kept)
        return Answer((yield setup.request(shown)) if kept else closed, recalled, details)

    return Arm(ask, calls=2, chores=teacher.chores)


ARM = ArmKind(lambda name: bool(_NAME.fullmatch(name)), ("dynamics", "dynamics:4"), build, DynamicsOptions)
