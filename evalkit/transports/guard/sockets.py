"""Checks Python's own sockets and look-ups, with an audit hook, which sees those of any library.

The check knows the case, the node and the host's name, so the kernel's guard defers to it.
"""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from evalkit.replay.context import find_player
from evalkit.replay.player import Mode, Player
from evalkit.transports.guard import cases, kernel, procfs
from evalkit.transports.guard.hooks import on_audit
from evalkit.transports.guard.places import Place, can_be_bound, is_same_server, is_the_systems, unix_place
from evalkit.transports.guard.refusals import Refusal

_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_EVENTS = frozenset({*_SENDING, "socket.bind", "socket.getaddrinfo", "socket.gethostbyname"})
_OTHER_LOOKUPS = ("gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo")

_bound: "WeakSet[socket.socket]" = WeakSet()  # the target's, for systems with no /proc
_native: "WeakKeyDictionary[Any, list[Place]]" = WeakKeyDictionary()  # by the object that serves there


def install() -> None:
    import _socket

    on_audit(_EVENTS, _audit)
    _socket.getaddrinfo = _remembering_names(_past_the_kernel(_socket.getaddrinfo))
    for name in _OTHER_LOOKUPS:
        setattr(socket, name, _past_the_kernel(getattr(socket, name)))


def check(player: Player, place: Place, *, refuses: bool) -> None:
    """Raise unless the place may be reached. While live, only remember that a replay would refuse it."""
    hosts = player.network.hosts
    if _may_reach(player, place) or (not refuses and cases.finds_childs_server(place)):
        hosts.unlisted.discard(place)  # earlier tries were waiting for the target's own server
    elif refuses:
        raise ConnectionRefusedError(cases.refuse(player, Refusal(place)))
    else:
        hosts.unlisted.add(place)


def remember_names(host: Any, found: Iterable[Any]) -> None:
    """Remember a look-up, since a socket connects to an address while the settings give a name."""
    if host and (player := find_player()) is not None:
        addresses = [_text(entry[4][0]) for entry in found]
        player.network.hosts.resolved(_text(host), addresses)
        kernel.tell("resolved", _text(host), addresses)


def note_native_server(server: Any, place: Place) -> None:
    """The target has bound a socket through C code, which no audit hook sees."""
    _native.setdefault(server, []).append(place)
    for inode in (place[1] and procfs.servers_at(place[0], place[1])) or [0]:
        cases.note_server(inode, place)
        kernel.tell("bound", inode, place)


def place_of(address: Any) -> Place | None:
    """None for no address, or one of the kernel's own, such as netlink's."""
    if isinstance(address, tuple):
        is_internet = len(address) > 1 and not isinstance(address[0], int) and isinstance(address[1], int)
        return (_text(address[0]), address[1]) if is_internet else None
    if not address:
        return None
    path = _text(address)
    return unix_place(path, "" if path[0] in "/\0" else os.getcwd())  # noqa: PTH109


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    player = find_player()
    refuses = player is not None and (player.mode is Mode.REPLAY or player.closed)
    if event in _SENDING:
        if (place := place_of(arguments[1])) is not None:
            if player is not None:
                check(player, place, refuses=refuses)
            # A worker may be left from another suite, and know only that one's hosts.
            if cases.is_watched_by_kernel() and not cases.is_worker():
                kernel.tell("pass", threading.get_native_id(), place[1])
    elif player is not None and event == "socket.bind":
        _note_server(arguments[0], place_of(arguments[1]))
    elif player is not None and refuses and (name := _looked_up(arguments[0])):
        check(player, (name, None), refuses=True)


def _may_reach(player: Player, place: Place) -> bool:
    if player.network.hosts.allow(*place) or is_the_systems(place) or cases.is_own_server(place):
        return True
    for each in list(_bound):
        with suppress(OSError):  # closed since
            if (bound := place_of(each.getsockname())) and is_same_server(bound, place):
                return True
    return any(is_same_server(bound, place) for places in list(_native.values()) for bound in places)


def _note_server(server: Any, place: Place | None) -> None:
    if place is None or not can_be_bound(place):
        return
    with suppress(TypeError):  # a bare _socket.socket
        _bound.add(server)
    inode = os.fstat(server.fileno()).st_ino if sys.platform == "linux" else 0
    cases.note_server(inode, place)
    kernel.tell("bound", inode, place)


def _looked_up(host: Any) -> str | None:
    """The name that a name server is asked for. None for an address or this machine, which ask none."""
    import ipaddress

    name = _text(host or "localhost")
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return None if name in ("localhost", socket.gethostname()) else name
    return None


def _text(host: Any) -> str:
    return bytes(host).decode(errors="replace") if isinstance(host, bytes | bytearray) else str(host)


def _past_the_kernel(original: Callable[..., Any]) -> Callable[..., Any]:
    """The audit hook checks the name. The C library may then ask its name servers."""

    @wraps(original)
    def look_up(*arguments: Any, **named: Any) -> Any:
        if not cases.is_watched_by_kernel():
            return original(*arguments, **named)
        try:
            kernel.tell("lookup", threading.get_native_id(), True)
            return original(*arguments, **named)
        finally:
            kernel.tell("lookup", threading.get_native_id(), False)

    return look_up


def _remembering_names(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def getaddrinfo(host: Any, *arguments: Any, **named: Any) -> Any:
        found = original(host, *arguments, **named)
        remember_names(host, found)
        return found

    return getaddrinfo
