"""The command that measures what each context does to a local model's error."""

import sys
from typing import Annotated

import typer

from poisoncurve import DEFAULT_MODEL
from poisoncurve.cli.options import ModelName, ModelSets, Out, Sets, StudyName, assignments
from poisoncurve.probes.dynamics import MAX_CONTEXTS


def dynamics(
    study: StudyName = "selection",
    sets: Sets = None,
    model: ModelName = DEFAULT_MODEL,
    model_sets: ModelSets = None,
    out: Out = None,
    contexts: Annotated[
        int, typer.Option(metavar="N", help="Measure this many contexts of a question, alone and added one by one.")
    ] = MAX_CONTEXTS,
    failed_only: Annotated[
        bool, typer.Option("--failed-only", help="Only the questions that the model gets wrong closed-book.")
    ] = False,
) -> None:
    """Measure how each context moves a local model's error: angle, norm and verdict."""
    from poisoncurve.probes.dynamics.run import refuse_arm_settings
    from poisoncurve.reporting import dynamics as reporting
    from poisoncurve.study import load_study

    settings = assignments(sets)
    loaded = load_study(study, settings)
    refuse_arm_settings(loaded, settings)
    options = assignments(model_sets)
    try:
        found = reporting.dynamics(
            loaded, model, out, model_options=options, contexts=contexts, failed_only=failed_only
        )
    except KeyboardInterrupt:
        print("Interrupted. What was measured is stored: the same command continues.", file=sys.stderr)
        raise typer.Exit(1) from None
    reporting.print_results(found)
    raise typer.Exit(1 if found.summary["unanswered"] else 0)


COMMANDS = [dynamics]
