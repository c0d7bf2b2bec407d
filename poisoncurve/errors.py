"""The two failures that users see as a message and not as a traceback, and the warnings."""

import difflib
import importlib.util
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Bad usage or input. The message names the cause and the fix. Exit status 2."""


class RunError(RuntimeError):
    """The work could not be finished. What was stored is kept. Exit status 1."""


class StoppedEarly(UserWarning):
    """A run ended before its last item. What it returns is the complete items so far."""


class Notice(UserWarning):
    """The work went on, but the user must know of something. The command line prints it on stderr."""


def notify(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=2)


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name: it offers the nearest one, or else all of them."""
    choices = sorted(known)
    fuller = [choice for choice in choices if set(name.lower().split("_")) <= set(choice.split("_"))]
    nearest = difflib.get_close_matches(name.lower(), fuller or choices, n=1, cutoff=0 if fuller else 0.6)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices) or 'none'}."
    return InputError(f"Unknown {what} {name!r}. {hint}")


def require(extra: str, *modules: str) -> None:
    """Refuse, with the command that mends it, when a module of an optional extra is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f'This needs {module}, from the {extra!r} extra. In the checkout, run: pip install ".[{extra}]"'
            )


def brief(error: BaseException) -> str:
    """A library's exception as one short line."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
