"""Whether accuracy decays with a size, how far the model holds up, and the fitted curves."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from poisoncurve.evaluators.curves import logistic_curve
from poisoncurve.reporting import figures, headlines, wording
from poisoncurve.reporting.content import Block, Content, Plot, Section, Table
from poisoncurve.reporting.shapes import Shape, shapes_of
from poisoncurve.runner.folder import Run

_MAX_PANELS = 6


def build(run: Run) -> Content | None:
    summary = run.summary
    shapes = shapes_of(summary)
    if not shapes:
        return None
    header = ["N counts", "where", "A(N0)", "P(N) at the largest N", "shape", "trend p (Holm)", "effective length"]
    caption = (
        "A(N0) is accuracy at the smallest N, and P(N) the paired drop from it. The effective length is the last N "
        "before accuracy first falls below 85% of A(N0), and unanswered trials never lengthen it. The trend is an "
        "exact test on all the rungs, which flips signs by cluster."
    )
    rows = [_row(summary, shape) for shape in shapes]
    blocks: list[Block] = [Table(header, rows, caption, prose=["shape", "effective length"])]
    fitted = [shape for shape in shapes if shape.curve["fits"]]
    drawn = [shape for shape in fitted if _follows_decay(shape)][:_MAX_PANELS]
    if drawn:
        caption = (
            "The fit of a0 + (a1 - a0) q^N by binomial likelihood, in a band from resampling clusters. The band "
            "assumes that form. Dashed is the logistic fit, which can follow a sudden fall."
        )
        size = (7.5, 3.4) if len(drawn) == 1 else (9.0, 0.4 + 2.7 * -(-len(drawn) // 3))
        blocks.append(Plot("fits", caption, partial(_draw, summary, drawn), size))
    if fitted:
        blocks.append(_fits(summary, fitted))
    return Content("Poisoning curves", blocks, headlines.headlines(summary, shapes))


def findings(summary: Mapping[str, Any]) -> list[str]:
    """The sentences that describe a summary's curves."""
    return headlines.headlines(summary, shapes_of(summary))


def _follows_decay(shape: Shape) -> bool:
    """Whether a falling fit can stand for the curve. None can follow a dip."""
    return shape.decays and not any(turn.sure for turn in shape.turns)


def _drop(shape: Shape) -> str:
    test = shape.steps[-1]
    if not test:
        return wording.MISSING
    return wording.change({"delta": 0.0 - test["delta"], "low": -test["high"], "high": -test["low"]})


def _row(summary: Mapping[str, Any], shape: Shape) -> list[str]:
    trend = shape.curve["trend"]
    return [
        shape.curve["axis"],
        headlines.where(summary, shape) or "all",
        wording.share(shape.points[0]),
        _drop(shape),
        headlines.label(shape),
        wording.p_value(trend["p_holm"]) if trend else wording.MISSING,
        headlines.reach(shape),
    ]


def _fits(summary: Mapping[str, Any], shapes: Sequence[Shape]) -> Table:
    rows = []
    for shape in shapes:
        decay, logistic, flat, paper = (shape.curve["fits"][name] for name in ("decay", "logistic", "flat", "paper"))
        r2 = wording.MISSING if paper["r2"] is None else f"{paper['r2']:z.2f}"
        parameters = f"{decay['a0']:.2f}, {decay['a1']:.2f}, {decay['q']:.7g}"
        rows.append(
            [
                shape.curve["axis"],
                headlines.where(summary, shape) or "all",
                parameters if _follows_decay(shape) else headlines.label(shape),
                f"{logistic['slope']:+.2f}",
                " / ".join(f"{fit['aic']:.1f}" for fit in (decay, logistic, flat)),
                f"{paper['a0']:.2f}, {paper['q']:.7g}, {r2}",
            ]
        )
    header = [
        "N counts",
        "where",
        "a0, a1, q",
        "logit per doubling",
        "AIC: decay / logistic / flat",
        "Eq. 14: a0, q, R²",
    ]
    caption = "A lower AIC fits better. Eq. 14 is the paper's least-squares fit, which forces accuracy 1 at N = 0."
    return Table(header, rows, caption)


def _draw(summary: Mapping[str, Any], shapes: Sequence[Shape], figure: Figure) -> None:
    for n, (axes, shape) in enumerate(zip(figures.panels(figure, len(shapes), sharey=True), shapes, strict=True)):
        curve = shape.curve
        band = curve["fits"]["band"]
        colour = figures.whiskered(axes, curve["n"], shape.points)
        axes.plot(band["n"], band["value"], color=colour)
        axes.plot(band["n"], logistic_curve(curve["fits"]), "--", color="#666666", linewidth=1)
        axes.fill_between(band["n"], band["low"], band["high"], color=colour, alpha=0.14, linewidth=0)
        figures.size_axis(axes, curve["n"], curve["axis"])
        figures.share_axis(axes, "" if n % 3 else "accuracy")
        axes.set_title(headlines.where(summary, shape))
        axes.tick_params(axis="x", labelrotation=45 if len(shapes) > 1 else 0)


SECTION = Section(20, build)
