"""The arguments that several commands have in common."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from poisoncurve.errors import InputError

StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A built-in study's name, or a YAML file.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the study. A comma makes a list; 4K is 4,000."),
]
ModelName = Annotated[
    str,
    typer.Option(
        "--model", "-m", metavar="MODEL", help="hf/ORG/NAME, hf/PATH, openai/NAME, anthropic/NAME or sim/NAME."
    ),
]
ModelSets = Annotated[
    list[str] | None,
    typer.Option("-M", metavar="KEY=VALUE", help="Change a setting of the model, such as window or dtype."),
]
Out = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="The run's folder. By default runs/STUDY/MODEL.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def assignments(pairs: Iterable[str] | None) -> dict[str, str]:
    """`KEY=VALUE` arguments as a mapping. Values stay text until a setting's type reads them."""
    values = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"Expected KEY=VALUE, got {pair!r}.")
        key = key.strip()
        if key in values:
            raise InputError(f"{key} is given twice. Give it once; in --set, a comma makes a list.")
        values[key] = value
    return values
