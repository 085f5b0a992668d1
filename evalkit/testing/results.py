"""Scores a suite once for a whole pytest run, however many workers ask about its cases."""

import json
import sys
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.files import write_whole
from evalkit.report.terminal import render_suite
from evalkit.report.text import printable
from evalkit.runner.apart import in_new_process
from evalkit.runner.bench import open_bench
from evalkit.runner.running import run_cases
from evalkit.scoring import judge_run, stored_baseline
from evalkit.settings.suite import Suite


@dataclass
class Scored:
    passed: bool
    report: str
    faults: dict[str, str] = field(default_factory=dict)  # by case
    ran: bool = True
    warnings: list[str] = field(default_factory=list)  # shown even when it passed


def score_once(suite: Suite, only: Collection[str] | None, workers_folder: Path | None) -> Scored:
    """Under xdist, the first worker to ask does the work and leaves the result for the others."""
    if workers_folder is None:
        return _score_apart(suite, only)
    from filelock import FileLock

    path = workers_folder / f"{suite.name}.json"
    # One lock for all suites: two of them may need the same proxy_port.
    with FileLock(workers_folder / "lock"):
        if not path.exists():
            write_whole(path, [json.dumps(asdict(_score_apart(suite, only)))], durable=False)
    return Scored(**json.loads(path.read_bytes()))


def _score_apart(suite: Suite, only: Collection[str] | None) -> Scored:
    """In pytest's own process, other tests may have imported the target, patched it or filled its caches."""
    import_path = sorted(sys.path, key=_holds_tests)
    scored = in_new_process(partial(_score, only=only), suite, quiet=False, import_path=import_path)
    return scored or Scored(False, f"{suite.name}: its process ended before it was scored.", ran=False)


def _holds_tests(entry: str) -> bool:
    """pytest puts such a folder first, where a stub would be taken for the target."""
    folder = Path(entry)
    if folder.name in ("site-packages", "dist-packages"):
        return False
    patterns = ("conftest.py", "test_*.py", "*_test.py")
    return folder.name in ("test", "tests") or any(any(folder.glob(pattern)) for pattern in patterns)


def _score(suite: Suite, only: Collection[str] | None) -> Scored:
    try:
        baseline = stored_baseline(suite)
        with open_bench(suite) as bench:
            run = run_cases(
                bench, None if only is None else (each for each in bench.goldset if each.id in only)
            )
        verdict = judge_run(run, baseline, suite, need_baseline=True)
    except EvalkitError as error:
        return Scored(False, printable(str(error)), ran=False)
    faults = {case: printable("\n".join(texts)) for case, texts in verdict.case_faults.items()}
    if only is not None and run.problems:  # no verdict item will show them
        return Scored(False, printable("\n".join(run.problems)), ran=False)
    warnings = [
        printable(f"  {name} is {standing.status}")
        for name, standing in verdict.judges.items()
        if standing.status != "calibrated"
    ]
    return Scored(verdict.exit_code == 0, render_suite(verdict), faults, warnings=warnings)
