"""The command line: parse, call the Python API, print. A module here with `COMMANDS` adds them.

Commands import what they need when they run, which keeps `--help` fast.
"""

import io
import pkgutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from poisoncurve import __version__
from poisoncurve.errors import InputError, Notice, RunError


class _Command(TyperCommand):
    """Refuses an option with one value that is given twice, where the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            takes_one = isinstance(option, TyperOption) and not option.multiple and not option.is_flag
            if takes_one and given.count(option) > 1:
                raise InputError(
                    f"{' or '.join(option.opts)} is given twice, and takes one value. Run the command once for each."
                )
        return super().parse_args(ctx, args)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)

    @app.callback()
    def poisoncurve(
        version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
    ) -> None:
        """Measure how a language model loses the evidence as distractors pile up in a long prompt."""

    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    commands = [command for module in modules for command in getattr(module, "COMMANDS", ())]
    for command in sorted(commands, key=lambda command: (command.__name__ != "run", command.__name__)):
        app.command(cls=_Command)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take every character of a reply
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _notices_on_stderr():
            build_app()(arguments, prog_name="poisoncurve")
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error}. Nothing that was stored is lost: mend this, then run the same command.", 1)
    except RuntimeError as error:  # pathlib's, wherever a path is read
        if "home directory" not in str(error):
            raise
        _fail("A path starts with ~NAME, and there is no such user. Your own home folder is ~/", 2)


@contextmanager
def _notices_on_stderr() -> Iterator[None]:
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, Notice):
            _say(f"Note: {message}")
        else:
            show_others(message, category, *where, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", Notice)
        warnings.showwarning = show
        yield


def _fail(message: str, status: int) -> NoReturn:
    _say(f"Error: {message}")
    sys.exit(status)


def _say(line: str) -> None:
    from poisoncurve.reporting.wording import printable

    print(printable(line), file=sys.stderr)
