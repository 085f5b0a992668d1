"""The hosts that a suite lets its target reach unrecorded."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Hosts:
    """Each of `allowed` is a name, an address or a socket's path, with `*` and `:port` if wanted."""

    def __init__(self, allowed: Sequence[str] = ()) -> None:
        self.unlisted: set[str] = set()  # reached while recording, and refused in replay
        self._allowed = [_split(entry.lower()) for entry in allowed]
        self._names: dict[str, set[str]] = {address: set(_LOOPBACK) for address in _LOOPBACK}

    def allow(self, host: str, port: int | None = None) -> bool:
        """With no `port`, whether any port of the host is allowed."""
        names = {host.lower(), *self._names.get(host.lower(), ())}
        return any(
            fnmatchcase(name, pattern) and (port is None or only_port in (None, port))
            for pattern, only_port in self._allowed
            for name in names
        )

    def resolved(self, name: str, addresses: Iterable[str]) -> None:
        """A socket connects to an address, while the settings give a name."""
        for address in addresses:
            self._names[address] = {*self._names.get(address, ()), name.lower()}

    def shown(self, host: str, port: int | None) -> str:
        name = host if host in _LOOPBACK else min(self._names.get(host, {host}))
        return name if not port else f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _split(entry: str) -> tuple[str, int | None]:
    host, _, port = entry.rpartition(":")
    if host and port.isdecimal() and (":" not in host or host.endswith("]")):
        return host.strip("[]"), int(port)
    return entry.strip("[]"), None
