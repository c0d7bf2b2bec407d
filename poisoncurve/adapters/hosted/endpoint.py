"""Where a service is, and the secrets that go to it and nowhere else."""

import base64
import ipaddress
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from poisoncurve.errors import InputError

if TYPE_CHECKING:
    import httpx2

NO_KEY = "none"
"""Stands for the key where none is to be sent: the SDKs insist on one."""
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}")
_SHORTEST_INSIDE_A_WORD = 4
"""A shorter secret, such as the key `x`, is looked for only as a whole word."""
_SHORTEST_IN_A_REPLY = 16
"""A shorter value, such as the key `anything` or an API version's date, may be the model's own words."""
_PORTS = {"http": 80, "https": 443}
_PUBLIC_HEADERS = (
    "accept",
    "accept-encoding",
    "anthropic-version",
    "connection",
    "content-length",
    "content-type",
    "host",
    "transfer-encoding",
    "user-agent",
)


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class Endpoint:
    """`url` is safe to record: the user name, password and query are only in `address` and `query`.

    `key` is the key to send, or empty. The provider's key goes only to the provider, and to the server that
    `url_variable` names. The key in `named_variable` goes wherever the user sends it.
    """

    def __init__(
        self,
        given: str | None,
        default: str,
        url_variable: str,
        key_variables: Sequence[str],
        named_variable: str | None = None,
    ) -> None:
        paired_url = os.environ.get(url_variable, "")
        parts = _parsed(given or paired_url or default)
        if parts is None:
            source = "--base-url" if given else url_variable
            raise InputError(f"{source} must be a URL, such as http://localhost:8000/v1")
        path = re.sub(r"/(chat/completions|messages)$", "", parts.path.rstrip("/"))
        # One SDK wants the version in the base URL, and the other adds it.
        path = (path or "/v1") if default.endswith("/v1") else path.removesuffix("/v1")
        self._origin = _origin(parts)
        self.host = self._origin.host
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{path}"
        self.address = f"{parts.scheme}://{parts.netloc}{path}"
        self.query = dict(parse_qsl(parts.query))

        provider = urlsplit(default).netloc
        self.official = parts.scheme == "https" and (self.host == provider or self.host.endswith(f".{provider}"))
        paired = _parsed(paired_url)
        self._has_account = self.official or (paired is not None and _origin(paired) == self._origin)
        """Whether the provider's key, and the headers that go with it, are meant for this server."""

        set_variables = [name for name in key_variables if os.environ.get(name, "").strip()]
        self.key_variable = named_variable or (set_variables or key_variables)[0]
        key = os.environ.get(self.key_variable, "").strip()
        self.key = key if named_variable or self._has_account else ""
        self.key_withheld = key != self.key
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{self.key_variable} holds a character that no key has. Copy the key again.")
        self._login = unquote(parts.password or parts.username or "")
        secrets = [self.key, self._login, *self.query.values()]
        if self._login:  # as the Authorization header has it
            pair = unquote(f"{parts.username}:{parts.password or ''}")
            secrets.append(base64.b64encode(pair.encode()).decode())
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    @property
    def local(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    def guard(self, request: "httpx2.Request") -> None:
        """Takes from an outgoing request whatever is not meant for the server that it goes to.

        The SDKs add headers from the environment, and send them on to a redirect's target or a batch's results.
        """
        url = request.url
        target = _Origin(url.scheme, url.raw_host.decode(), url.port or _PORTS.get(url.scheme, 0))
        upgraded = self._origin == ("http", self.host, 80) and target == ("https", self.host, 443)
        here = target == self._origin or upgraded
        if here and self._has_account:
            return
        authorization = request.headers.get("authorization", "")
        for name in list(request.headers):
            if name not in _PUBLIC_HEADERS:
                del request.headers[name]
        if here:
            request.headers["Authorization"] = authorization if self._login else f"Bearer {self.key or NO_KEY}"
            return
        for name, value in self.query.items():
            if name != "api-version" and request.url.params.get(name) == value:
                request.url = request.url.copy_remove_param(name)

    def without_secrets(self, text: str, shortest: int = _SHORTEST_IN_A_REPLY) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                pattern = re.escape(secret)
                if len(secret) < _SHORTEST_INSIDE_A_WORD:
                    pattern = rf"(?<!\w){pattern}(?!\w)"
                text = re.sub(pattern, "[key]", text)
        return text

    def quote(self, message: str) -> str:
        """A server's message as one short line. Services echo a key that they refuse, whole or in part."""
        return " ".join(_KEY_LIKE.sub("[key]", self.without_secrets(message, shortest=1)).split())[:300]


def _parsed(url: str) -> SplitResult | None:
    """The parts of an HTTP URL, or None if it is none."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in _PORTS and parts.hostname and parts.port != 0 and not re.search(r"[ \\]", parts.netloc)
    except ValueError:
        return None
    return parts if valid else None


def _origin(parts: SplitResult) -> _Origin:
    return _Origin(parts.scheme, parts.hostname or "", parts.port or _PORTS[parts.scheme])
