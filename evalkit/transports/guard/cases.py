"""Knows which replays are open and which cases are running, and gives each refusal to its case.

What the supervisor refuses, and what a forked worker notes, arrives through the journal.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from msgspec import Struct, field

from evalkit.core.trace import IncidentKind, current_tool
from evalkit.replay.context import find_player, stray_players, unplayed
from evalkit.replay.network import Network
from evalkit.replay.player import Mode, Player, current_player
from evalkit.transports.guard import journal, kernel, procfs, seccomp
from evalkit.transports.guard.places import OwnServers, Place, is_same_server
from evalkit.transports.guard.refusals import Refusal, explain, or_record

_SECONDS_FOR_STRAGGLERS = 2.0
_POLL = 0.01


class _Note(NamedTuple):
    kind: IncidentKind
    text: str
    place: Place | None
    processes: tuple[int, ...] = ()  # of a refusal that no case has claimed


class _State(Struct):
    lock: threading.RLock = field(default_factory=threading.RLock)
    sessions: list[Mode] = []
    replays: list[Network] = []  # the last one's hosts hold in the kernel
    running: "list[Running]" = []
    ownerless: list[_Note] = []
    children: dict[int, str] = {}  # by pid, the case that started it
    refused: set[tuple[Player, Place]] = set()
    began: int = 0  # the last session, in the ticks of `procfs`
    is_worker: bool = False  # a fork of the process that runs the cases


_state = _State()
_thread = threading.local()
_servers = OwnServers()


def install() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


@contextmanager
def guarding(network: Network, mode: Mode) -> Iterator[None]:
    """The time of one session."""
    try:
        with _state.lock:
            _state.sessions.append(mode)
            _state.began = procfs.ticks()
            _set_replaying(network, mode is Mode.REPLAY)
        yield
    finally:
        with _state.lock:
            _state.sessions.remove(mode)
            _set_replaying(network, False)
            if not _state.sessions:
                _read_journal()
                _state.ownerless, _state.children, _state.refused, _state.running = [], {}, set(), []


class Running:
    """The time of one trial on this thread, or of the target's import."""

    def __init__(self, player: Player) -> None:
        self.player = player
        self.origins = {threading.get_native_id()}  # its thread, and the processes that it started
        self.unread: list[_Note] = []

    def __enter__(self) -> None:
        player = self.player
        with _state.lock:
            _read_journal()
            _state.running.append(self)
            # `record` replays what it has recorded, within one session.
            if (player.mode is Mode.REPLAY) != (player.network in _state.replays):
                _set_replaying(player.network, player.mode is Mode.REPLAY)
        needs_seal = player.case_id is not None and not kernel.is_sealed()
        if needs_seal and threading.current_thread() is not threading.main_thread():
            adopt_thread()
            seal_thread()

    def __exit__(self, *_: object) -> None:
        with _state.lock:
            collect(self.player)
            if self in _state.running:  # not if it hung, and outlived its session
                _state.running.remove(self)
            if self.player.case_id is None:
                _tell_rules()  # the import may have loaded a model's address from a `.env` file


def adopt_thread() -> None:
    """Say that this thread was started for a target, and so is not the thread of evalkit's caller."""
    _thread.is_adopted = True


def seal_thread() -> None:
    """Seal an adopted thread that is about to work in a replay. Most have inherited the filter already."""
    if _state.replays and hasattr(_thread, "is_adopted") and is_confined(current_player.get()):
        kernel.seal()


def is_confined(player: Player | None) -> bool:
    """Whether it replays, or did and has left a thread behind."""
    return player is not None and player.mode is Mode.REPLAY and (bool(_state.replays) or player.closed)


def is_replaying() -> bool:
    return bool(_state.replays)


def is_worker() -> bool:
    return _state.is_worker


def is_only_replaying() -> bool:
    """False in `record`, though it replays what it has recorded."""
    return Mode.REPLAY in _state.sessions


def is_watched_by_kernel() -> bool:
    return bool(_state.replays) and kernel.is_sealed()


def refuse(player: Player, refusal: Refusal) -> str:
    """Note it where the agent cannot hide it. Returns the message for the exception."""
    text = explain(refusal, player.network.hosts) + _tool_advice(player)
    _deliver(player, _Note("refused", text, refusal.place))
    return f"The code {text}"


def note_child(player: Player, pid: int) -> None:
    with _state.lock:
        if player.case_id is not None:
            _state.children[pid] = player.case_id
        for entry in _state.running:
            if entry.player is player:
                entry.origins.add(pid)
                # On a busy machine a child can connect before the call that started it returns.
                entry.unread += [each for each in _state.ownerless if pid in each.processes]
                _state.ownerless = [each for each in _state.ownerless if pid not in each.processes]


def note_server(inode: int, place: Place) -> None:
    """The target binds a socket."""
    with _state.lock:
        _servers.add(inode, place)
        _forgive(place)


def _forgive(place: Place) -> None:
    """The target's earlier tries at this place were only waiting for its own server."""
    with _state.lock:
        for player, asked in [each for each in _state.refused if is_same_server(place, each[1])]:
            _state.refused.remove((player, asked))
            player.withdraw(asked)
        for notes in (_state.ownerless, *(entry.unread for entry in _state.running)):
            notes[:] = [each for each in notes if not (each.place and is_same_server(place, each.place))]


def is_own_server(place: Place) -> bool:
    with _state.lock:
        _read_journal()
        if is_own := place in _servers:
            _forgive(place)  # one may have come between its `bind` and its `listen`
        return is_own


def finds_childs_server(place: Place) -> bool:
    """Whether a process that this session started serves there. While live, no supervisor sees it bind."""
    host, port = place
    inodes = procfs.servers_at(host, port) if port else procfs.servers_at_path(host)
    if not inodes or not inodes <= procfs.sockets_of_children(_state.began):
        return False
    for inode in inodes:
        note_server(inode, place)
    return True


def collect(player: Player, *, in_tool: bool = True) -> None:
    """Note on a running player what its children and its C code have tried so far."""
    with _state.lock:
        _read_journal()
        for entry in _state.running:
            while entry.player is player and entry.unread:
                note = entry.unread.pop(0)
                advice = _tool_advice(player) if in_tool and note.kind == "refused" else ""
                _deliver(player, note._replace(text=note.text + advice))


def collect_rest(strays: Player) -> None:
    """Note on `strays` what no running case can be named for."""
    deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
    # A command that a case did not wait for may be about to connect.
    while _state.replays and _is_any_child_busy() and time.monotonic() < deadline:
        threading.Event().wait(_POLL)  # not time.sleep, which `stress` replaces
    with _state.lock:
        _read_journal()
        for notes in (_state.ownerless, *(each.unread for each in _state.running if each.player.closed)):
            while notes:
                _deliver(strays, notes.pop(0))
        if _state.replays and kernel.has_failed():
            strays.note("damaged", "ran after the guard's process had ended. Run the command again.")


def _tool_advice(player: Player) -> str:
    running = current_tool.get()
    return or_record(running.call.name, player.network.recorded_tools) if running else ""


def _is_any_child_busy() -> bool:
    alive = [pid for pid in list(_state.children) if procfs.read(f"{pid}/stat")]
    calls = seccomp.machine()
    return bool(alive and calls and procfs.is_busy(alive, calls.sending))


def _set_replaying(network: Network, replays: bool) -> None:
    _state.replays = [each for each in _state.replays if each is not network] + [network] * replays
    if _state.replays:
        with (
            unplayed()
        ):  # in `record` this is a trial's thread, and the supervisor is no child of the agent's
            kernel.begin_replay(_servers)
        _tell_rules()
    else:
        kernel.end_replay(goes_live=bool(_state.sessions))


def _tell_rules() -> None:
    if _state.replays:
        kernel.tell("rules", *_state.replays[-1].hosts.rules())


def _deliver(player: Player, note: _Note) -> None:
    player.note(note.kind, note.text, key=note.place)
    if note.place is not None:
        with _state.lock:
            _state.refused.add((player, note.place))


def _read_journal() -> None:
    """Called whenever a case starts or ends, so that the cases running now are those that ran then."""
    for kind, *details in kernel.new_entries():
        if kind == "bound":
            note_server(*details)
        elif _state.is_worker:
            continue
        elif kind == "noted":
            _unread_of_only_case().append(_Note(*details))
        elif _state.replays:
            _file_refusal(*details)


def _file_refusal(origins: list[int], place: Place, command: str) -> None:
    text = explain(Refusal(place, command, by_kernel=True), _state.replays[-1].hosts)
    owner = next((each for each in _state.running[::-1] if not each.origins.isdisjoint(origins)), None)
    started_in = next((_state.children[pid] for pid in origins if pid in _state.children), None)
    if owner is None and started_in is not None:
        notes, text = _state.ownerless, f'(after case "{started_in}" had ended) {text}'
    else:
        notes = owner.unread if owner else _unread_of_only_case()
    is_unclaimed = started_in is None and notes is _state.ownerless
    if (note := _Note("refused", text, place, tuple(origins[1:]) if is_unclaimed else ())) not in notes:
        notes.append(note)


def _unread_of_only_case() -> list[_Note]:
    entries = [each for each in _state.running if not each.player.closed]
    return entries[0].unread if len(entries) == 1 else _state.ownerless


def _before_fork() -> None:
    if find_player() is not None:
        with suppress(OSError):
            kernel.shared_journal()


def _after_fork() -> None:
    global _state
    player = find_player()
    if player is None:
        _state = _State()
        kernel.forget()
        return
    _state = _State(sessions=_state.sessions, replays=_state.replays, is_worker=True)
    for each in {player, *stray_players}:
        vars(each)["note"] = partial(_note_in_parent, each)
    if is_confined(player):
        kernel.seal()


def _note_in_parent(player: Player, kind: IncidentKind, text: str, key: object = None) -> None:
    """Stands in for `note` in a fork, whose copy of the player nobody will read."""
    type(player).note(player, kind, text, key)
    if kind != "failed":  # a live call may yet be tried again
        text = f"(in a worker process) {player.secrets.clean(text)}"
        journal.write(
            kernel.shared_journal().descriptor, "noted", kind, text, key if kind == "refused" else None
        )
