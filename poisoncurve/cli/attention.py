"""The commands for the mechanism: attention as it is measured, and the bound that theory gives."""

import json
import sys
from typing import Annotated, Any

import typer

from poisoncurve import DEFAULT_MODEL
from poisoncurve.cli.options import AsJson, ModelName, ModelSets, Out, Sets, StudyName, assignments
from poisoncurve.errors import InputError


def attention(
    study: StudyName = "attention",
    sets: Sets = None,
    model: ModelName = DEFAULT_MODEL,
    model_sets: ModelSets = None,
    out: Out = None,
    heads: Annotated[int, typer.Option(help="How many retrieval heads to read.")] = 8,
    dev_items: Annotated[int, typer.Option(help="Development items to choose them on.")] = 24,
) -> None:
    """Run a study on a local model, and report where its attention goes."""
    from poisoncurve.probes.attention import diagnose
    from poisoncurve.reporting.report import write_report
    from poisoncurve.reporting.sections.attention import build
    from poisoncurve.reporting.terminal import print_lines, print_run
    from poisoncurve.study import load_study

    loaded, options = load_study(study, assignments(sets)), assignments(model_sets)
    try:
        run = diagnose(loaded, model, out, model_options=options, heads=heads, dev_items=dev_items)
    except KeyboardInterrupt:
        print("Interrupted. The measurements so far are stored: the same command continues.", file=sys.stderr)
        raise typer.Exit(1) from None
    write_report(run)
    print_run(run)
    print_lines(["", *content.findings] if (content := build(run)) else [])
    raise typer.Exit(0 if run.complete else 1)


def bound(
    n: Annotated[
        str, typer.Option("--n", "-n", metavar="N,...", help="Effective distractors; 4K is 4,000.")
    ] = "10,100,1K,10K,100K,1M",
    gamma: Annotated[float, typer.Option(help="The most that the evidence's logit reaches.")] = 3.0,
    sigma: Annotated[float, typer.Option(help="The spread of the distractors' logits.")] = 1.0,
    tau: Annotated[float, typer.Option(help="The softmax's temperature.")] = 1.0,
    rho: Annotated[float, typer.Option(help="The attention mass that the evidence needs.")] = 0.5,
    a0: Annotated[float, typer.Option(help="Accuracy when it has less.")] = 0.25,
    epsilon: Annotated[float, typer.Option(help="The error rate to find the required margin for.")] = 0.05,
    delta: Annotated[float | None, typer.Option(help="The chance that the logit exceeds gamma: Corollary 1.")] = None,
    k: Annotated[int | None, typer.Option("--k", "-k", help="Distractors that a gate keeps: Proposition 1.")] = None,
    eta: Annotated[float | None, typer.Option(help="The gate's miss rate, by default 0.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compute Theorem 1's bound on accuracy, the margin that it asks for, and what a gate may miss."""
    from poisoncurve.evaluators import bound as theory
    from poisoncurve.reporting.content import Table
    from poisoncurve.reporting.terminal import print_table

    if eta is not None and k is None:
        raise InputError("--eta is a gate's miss rate. Give the distractors that it keeps too, with --k.")
    softmax = {"sigma": sigma, "tau": tau, "rho": rho}
    rows: list[dict[str, Any]] = []
    for size in _sizes(n):
        row = {"n": size, "accuracy_bound": theory.accuracy_bound(size, gamma, a0=a0, **softmax)}
        row["required_margin"] = theory.required_margin(size, epsilon, a0=a0, **softmax)
        if delta is not None:
            row["random_logit_bound"] = theory.random_logit_bound(size, gamma, delta, a0=a0, **softmax)
        if k is not None:
            row["gate_bound"] = theory.gate_bound(min(k, size), gamma, eta or 0.0, a0=a0, **softmax)
            row["break_even_miss_rate"] = theory.break_even_miss_rate(size, min(k, size), gamma, **softmax)
        rows.append(row)
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    print(f"gamma {gamma:g}, sigma {sigma:g}, tau {tau:g}, rho {rho:g}, a0 {a0:g}\n")
    header = {
        "n": "N",
        "accuracy_bound": "accuracy at most (Eq. 7)",
        "required_margin": f"gamma for {1 - epsilon:.15g} (Eq. 8)",
        "random_logit_bound": "Corollary 1",
        "gate_bound": "Proposition 1",
        "break_even_miss_rate": "break-even miss rate",
    }
    cells = [[f"{value:,}" if key == "n" else f"{value:.5f}" for key, value in row.items()] for row in rows]
    print_table(Table([header[key] for key in rows[0]], cells))
    if eta:
        print("\nProposition 1 as printed rises with misses. A gate pays if eta is below the break-even miss rate.")


def _sizes(text: str) -> list[int]:
    from poisoncurve.settings import expand
    from poisoncurve.thousands import refuse_thousands

    refuse_thousands("--n", text)
    try:
        sizes = [float(expand(part)) for part in text.split(",")]
    except ValueError:
        sizes = [0.0]
    if not all(size >= 1 and size.is_integer() for size in sizes):
        raise InputError(f"--n takes whole numbers from 1, such as 10,4K,1e9, not {text[:60]!r}. A comma makes a list.")
    return [int(size) for size in sizes]


COMMANDS = [attention, bound]
