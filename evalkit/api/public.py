"""`score`, `record` and `accept` from Python. They take what the commands take, and return the Verdict."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import Any

from evalkit.api.score import Options, note_left_out, score_suite
from evalkit.api.selection import run_job
from evalkit.gate.verdict import Verdict
from evalkit.replay.player import Mode

_Name = str | PathLike[str]


def score(
    *goldsets: _Name,
    target: Any = None,
    metrics: Sequence[str] | None = None,
    jobs: int | None = None,
    live: bool = False,
) -> Verdict:
    """Replay, score and compare with the baseline. `target` is its name, or the function or graph itself."""
    options = Options(Mode.LIVE if live else Mode.REPLAY)
    job, after_all = partial(score_suite, options=options), partial(note_left_out, options=options)
    return run_job(job, goldsets, after_all, target=target, metrics=metrics, jobs=jobs)


def record(
    *goldsets: _Name,
    target: Any = None,
    metrics: Sequence[str] | None = None,
    jobs: int | None = None,
    everything: bool = False,
) -> Verdict:
    """Call the live model for what is missing, or for everything, then score."""
    from evalkit.api.record import record_suite

    job = partial(
        record_suite, options=Options(Mode.RECORD_ALL if everything else Mode.RECORD, need_baseline=False)
    )
    return run_job(job, goldsets, None, target=target, metrics=metrics, jobs=jobs)


def accept(
    *goldsets: _Name,
    target: Any = None,
    metrics: Sequence[str] | None = None,
    jobs: int | None = None,
    live: bool = False,
    allow_errors: bool = False,
) -> Verdict:
    """Replay, and make the result the baseline."""
    from evalkit.api.accept import accept_suite, drop_gone_suites

    job = partial(
        accept_suite, options=Options(Mode.LIVE if live else Mode.REPLAY), allow_errors=allow_errors
    )
    return run_job(job, goldsets, drop_gone_suites, target=target, metrics=metrics, jobs=jobs)
