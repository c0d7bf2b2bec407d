"""Measure how a language model loses the evidence as distractors pile up in a long prompt."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"
DEFAULT_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
_HOMES = {
    "InputError": "errors",
    "Notice": "errors",
    "RunError": "errors",
    "StoppedEarly": "errors",
    "Run": "api",
    "run": "api",
    "load": "api",
    "plan": "api",
    "compare": "reporting.compare",
    "check": "reporting.check",
    "leaderboard": "reporting.leaderboard",
    "redact": "reporting.redaction",
    "analyze": "reporting.analyze",
    "diagnose": "probes.attention",
    "diagnostics": "probes.attention",
    "dynamics": "reporting.dynamics",
    "train": "training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `poisoncurve --help` does not wait for numpy.
    if name in _HOMES:
        return getattr(import_module(f"poisoncurve.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'poisoncurve' has no attribute {name!r}")
