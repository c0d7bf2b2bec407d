"""What answered: the model and the provider that a server named in its replies, and when they came."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from poisoncurve.adapters import Model
from poisoncurve.errors import InputError
from poisoncurve.records import Reply, digest
from poisoncurve.runner.store import Store

_HUB_NAME = re.compile(r"\w[\w.-]*/[^/\\]+(?<!\.gguf)")
_STAMPS = 32


class ModelChanged(InputError):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"{evidence} One curve must not mix two models. Choose another --out, or go on here with "
            "-M spot_check=false, which leaves a caveat in the results."
        )


class ServedName:
    """Keeps the names that the server has given its model in a folder, and refuses a new one."""

    def __init__(self, model: Model, store: Store) -> None:
        self._store = store
        self._strict = model.spot_check
        self._note = f"served models {digest(model.variant)}"
        self._names: list[str] = (store.note(self._note) or []) if len(store) else []

    def check(self, reply: Reply) -> None:
        """Raises ModelChanged if the reply names another model than the stored ones do."""
        if not self._strict or reply.failed or not reply.served_model:
            return
        others = [name for name in self._names if name != reply.served_model]
        if others:
            raise ModelChanged(
                f"The server answers as {reply.served_model!r}, but this folder has replies from {others[0]!r}."
            )

    def remember(self, reply: Reply) -> None:
        """Comes before the reply is stored."""
        if reply.served_model and reply.served_model not in self._names:
            self._store.set_note(self._note, [*self._names, reply.served_model])
            self._names.append(reply.served_model)


class Origin(NamedTuple):
    """Of one reply. `reused` says that an earlier command bought it."""

    served_model: str
    provider: str
    received: float | None
    reused: bool


def describe(origins: Sequence[Origin], served: bool) -> dict[str, Any]:
    """The summary's account of the replies behind a run, which come in the order of their keys.

    `stamps` are the exact times of the first few. Keys are hashes, so they are a sample of the whole run, and runs
    that share stored replies share stamps. `written` tells a command's summary from that of the next.
    """
    times = [origin.received for origin in origins if origin.received is not None]
    return {
        "served_models": _counted(origin.served_model for origin in origins),
        "providers": _counted(origin.provider for origin in origins),
        "received": _span([origin.received for origin in origins]) if served else None,
        "reused": _span([origin.received for origin in origins if origin.reused]),
        "stamps": times[:_STAMPS],
        "written": time.time(),
    }


def caveats(origins: Collection[Origin]) -> list[str]:
    """A sentence if several models answered, and one if several providers did."""
    found = []
    models = Counter(origin.served_model for origin in origins if origin.served_model)
    if len(models) > 1:
        found.append(f"The replies come from {len(models)} models, as the server named them: {_listed(models)}.")
    providers = Counter(origin.provider for origin in origins if origin.provider)
    if len(providers) > 1:
        found.append(
            f"The replies come from {len(providers)} providers, which may serve the model differently: "
            f"{_listed(providers)}."
        )
    return found


def _without_path(name: str) -> str:
    """A local server often names its model by the path of its weights, and results get published."""
    if "://" in name:
        return "(a URL)"
    if _HUB_NAME.fullmatch(name):
        return name
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1]


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(_without_path(name) for name in names if name).most_common())


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{_without_path(name)} ({count:,})" for name, count in counts.most_common())


def _span(times: Collection[float | None]) -> dict[str, Any]:
    dated = [seconds for seconds in times if seconds is not None]
    return {
        "replies": len(times),
        "undated": len(times) - len(dated),
        "first": _date(min(dated)) if dated else None,
        "last": _date(max(dated)) if dated else None,
    }


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
