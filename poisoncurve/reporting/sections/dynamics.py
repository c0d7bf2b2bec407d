"""What the error-dynamics probe measured in this folder."""

import shlex
from collections.abc import Iterator
from functools import partial

import yaml

from poisoncurve.evaluators.corrections import among, distinct
from poisoncurve.evaluators.jackknife import MIN_CLUSTERS
from poisoncurve.probes.dynamics.run import Dynamics, load
from poisoncurve.reporting import dynamics_figures as draw
from poisoncurve.reporting import dynamics_tables as tables
from poisoncurve.reporting import privacy, wording
from poisoncurve.reporting.content import Block, Code, Content, Plot, Section
from poisoncurve.runner.folder import Run
from poisoncurve.study import as_yaml

_TERMS = (
    "The correction g is what a context adds to the model's state. Theorem 3 says that it shrinks the error e(x) only "
    "if rho, the cosine between g and −e(x), exceeds the norm ratio |g| / (2 |e(x)|). The answer readout takes the "
    "error from the encodings of the answer given and the gold, as the paper does. The state readout takes it from the "
    "state that g moves, which makes the theorem an identity. Theorems, figures and tables are numbered as in “When "
    "Does Context Help?”"
)
_FORESIGHT = (
    "Does the geometry foretell which answers turn? A case is foretold if its verdict says that it will. An AUC is 0.5 "
    "for a score that tells nothing, and the theory expects more of rho and of the margin, which is rho less the norm "
    "ratio. For the ratio and the product (relevance × complementarity), above 0.5 means that larger values go with "
    "turning. No score reads the new answer, and all but the product read the gold. A dash means that fewer than four "
    "clusters turned, or stayed. The intervals are not corrected for their number."
)
_POLAR = (
    "Each point is one context (Figure 2). Its angle is that between g and −e(x), and its radius the norm ratio, on a "
    "logarithmic scale. The theory puts every blue point, whose error fell, in the grey region."
)
_SCATTER = "With marginal counts, and medians of ten equal bins (Figures 3 to 6, and 9 to 12)."
_TYPES = "Why the error rose (Figure 7), and the angle and norm where it fell (Figure 8)."
_COUNTS = "The correction of the newest context, by how many there are (Figure 24)."


def build(run: Run) -> Content | None:
    found = load(run.folder)
    return content(found) if found else None


def content(found: Dynamics) -> Content:
    return Content("Error dynamics", [*_blocks(found), *_recipe(found.summary)], findings(found.summary))


def findings(summary: tables.Summary) -> list[str]:
    found = []
    if unanswered := summary["unanswered"]:
        causes = ", ".join(f"{number:,} {cause}" for cause, number in unanswered.items())
        found.append(f"Error dynamics leaves out the cases with an unanswered call: {causes}.")
    if not summary["cases"]:
        return found or ["The model answers every question closed-book, so --failed-only leaves nothing to measure."]
    single = summary["correlations"]["single"]
    if single["norm"]:
        found.append(
            f"In the first layer, |g| has r {wording.share(single['change'])} with the change of the answer's error "
            f"(the paper has {tables.PAPER['single']['change'][0]:.3f}), and r {wording.share(single['norm'])} with "
            f"relevance × complementarity ({tables.PAPER['single']['norm'][0]:.3f})."
        )
    else:
        found.append(f"Error dynamics needs {MIN_CLUSTERS} clusters for an interval. Raise items, or set share=1.")
    found += _foresight(summary)
    if (turned := summary["turned_right"])["cases"]:
        found.append(
            f"Of {wording.count(turned['cases'], 'answer')} that turned right, the answer readout's error fell in "
            f"{turned['first']:,} in the first layer, and in {turned['stack']:,} in the stack. "
            "That error also moves with a reply's wording."
        )
    if (paired := summary["gold_minus_decoy"]) and paired["stack.g"]:
        found.append(
            f"Alone in the prompt, the gold less a decoy is {tables.estimate(paired['stack.g'], '+')} in the "
            f"stack's |g|, and {tables.estimate(paired['stack.answer.rho'], '+')} in its rho."
        )
    return found


def _foresight(summary: tables.Summary) -> Iterator[str]:
    """A sentence for each kind of turn, on the margin. The paper's readout has no angle where an answer was exact."""
    for (way, added), entries in tables.turns(summary).items():
        whole = max(entries, key=lambda entry: (entry["cases"], entry["readout"] == "answer"))
        lead = (
            f"{'One more' if added else 'One'} context turned {whole['turned']:,} of {whole['cases']:,} "
            f"{'wrong' if way == 'right' else 'right'} answers {way}"
        )
        parts = [
            f"the {tables.SCOPES[entry['scope']]}'s geometry is {_reading(area)} (AUC {wording.share(area)})"
            for entry in entries
            if entry["readout"] == whole["readout"] and (area := entry["auc"]["margin"])
        ]
        if parts:
            yield f"{lead}. At foretelling which ones under the {whole['readout']} readout, {', and '.join(parts)}."
        else:
            yield f"{lead}: too few clusters turned, or stayed, to test whether the geometry foretells it."


def _reading(area: dict[str, float]) -> str:
    if area["low"] > 0.5:
        return "better than chance"
    return "worse than chance" if area["high"] < 0.5 else "not detectably better than chance"


def _blocks(found: Dynamics) -> Iterator[Block]:
    summary, rows = found.summary, distinct(found.rows)
    if not (alone := among(rows, False)):
        return
    left_out = (
        f", less the {summary['right_closed_book']:,} that are right closed-book" if summary["failed_only"] else ""
    )
    instances = wording.count(summary["questions"], "instance")
    yield f"{wording.count(len(rows), 'different case')} from {instances}{left_out}."
    yield _TERMS
    if tables.turns(summary):
        yield _FORESIGHT
    yield from tables.foresight(summary)
    yield from tables.roles(summary)
    if summary["gold_minus_decoy"]:
        yield tables.gold_minus_decoy(summary["gold_minus_decoy"])
    yield Plot("dynamics-polar", _POLAR, partial(draw.polar, alone), (7.5, 6.2))
    yield tables.verdicts(summary)
    yield Plot("dynamics-types", _TYPES, partial(draw.error_types, alone, summary), (8.5, 3.2))
    yield Plot("dynamics-scatter", _SCATTER, partial(draw.scatters, rows, summary), (8.5, 6.2))
    yield tables.correlations(summary)
    if len(summary["by_condition"]) > 1:
        yield tables.by_condition(summary)
    yield tables.bounds(summary)
    if summary["correlations"]["single"]["norm"]:
        caption = (
            "Means for one context, at the prompt's last token (Figures 22 and 23). Without the first layer and the "
            f"last, the |g| at the output has r {wording.share(summary['depth'])} with depth (the paper: 0.322)."
        )
        yield Plot("dynamics-layers", caption, partial(draw.layers, alone), (8.5, 4.8))
        if len(alone) < len(rows):
            yield Plot("dynamics-contexts", _COUNTS, partial(draw.counts, rows), (8.5, 2.9))
    yield tables.examples(alone)


def _recipe(summary: tables.Summary) -> list[Block]:
    """The probe has its own settings, which may differ from those of a run in the same folder."""
    model = summary["model"]
    name = privacy.portable_name(model)
    options = privacy.portable_keys(model["options"])
    words = ["poisoncurve", "dynamics", "dynamics.yaml", "-m", name, "--contexts", str(summary["contexts"])]
    words += [word for key, value in options.items() for word in ("-M", f"{key}={value}")]
    words += ["--failed-only"] * summary["failed_only"]
    return [
        "To measure this again, save dynamics.yaml:",
        Code(as_yaml(privacy.portable_keys(yaml.safe_load(summary["settings"])))),
        "Then run:",
        Code(shlex.join(words)),
    ]


SECTION = Section(65, build)
