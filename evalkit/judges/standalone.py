"""Runs a judge outside a suite. Its calls are recorded and replayed, one cassette for each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.core.errors import EvalkitError
from evalkit.judges.panel import FIRST, SECOND, Judge
from evalkit.judges.rows import Shown
from evalkit.judges.rulings import Ruling
from evalkit.replay.network import Network
from evalkit.replay.player import Mode, Player
from evalkit.replay.store import CassetteStore

_UNSWAPPED = {FIRST: SECOND, SECOND: FIRST}


class How(NamedTuple):
    mode: Mode = Mode.REPLAY
    jobs: int = 4
    watch: Callable[[Iterable[Any], int], Iterable[Any]] = lambda rows, total: rows  # to show progress


@dataclass
class Asked:
    rulings: dict[str, tuple[Ruling, ...]] = field(default_factory=dict)  # by id; a pair's has both orders
    calls: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # by source and model


def calls_json(asked: Asked) -> dict[str, int]:
    return {
        wanted: sum(count for (source, _), count in asked.calls.items() if source == wanted)
        for wanted in ("replayed", "live")
    }


def ask_all(judge_of: Callable[[Shown], Judge], rows: Sequence[Shown], cassettes: Path, how: How) -> Asked:
    """A call that is not recorded, or that fails, stops it: figures without that row could mislead."""
    store, network, asked = CassetteStore(cassettes), Network(), Asked()
    stopped: list[EvalkitError] = []
    judges = {row.id: judge_of(row) for row in rows}  # first, so that a bad row costs no call

    def ask(row: Shown) -> tuple[Player, tuple[Ruling, ...]]:
        player = Player(store, network, row.id, how.mode)
        rulings = () if stopped else ask_one(judges[row.id], row, player)
        for incident in player.incidents:
            fix = {"miss": "\nRecord it by adding --record.", "failed": "\nCheck the [judge] settings."}
            stopped.append(
                EvalkitError(f'row "{row.id}": the judge {incident.text}{fix.get(incident.kind, "")}')
            )
        return player, rulings

    pool = ThreadPoolExecutor(how.jobs)
    try:
        each = map if how.mode is Mode.REPLAY or how.jobs == 1 else pool.map
        for row, (player, rulings) in zip(rows, how.watch(each(ask, rows), len(rows)), strict=True):
            if stopped:
                raise stopped[0]
            asked.rulings[row.id] = rulings
            asked.calls.update(player.counts)
    finally:
        pool.shutdown(cancel_futures=True)
    return asked


def ask_one(judge: Judge, row: Shown, player: Player) -> tuple[Ruling, ...]:
    player.judging = True
    with closing(player), player.active():
        return _rule(judge, row)


def _rule(judge: Judge, row: Shown) -> tuple[Ruling, ...]:
    if len(row.answers) == 1:
        return (judge.grade(row.input, row.answers[0], row.references),)
    one, other = row.answers
    straight = judge.prefer(row.input, one, other, row.references)
    grade, reason = judge.prefer(row.input, other, one, row.references)
    return straight, Ruling(None if grade is None else _UNSWAPPED.get(grade, grade), reason)
