"""Scores a suite once for a whole pytest run, however many workers ask about its cases."""

import json
import sys
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from evalkit.api.score import judge_run, stored_baseline
from evalkit.core.errors import EvalkitError
from evalkit.core.files import write_verbatim
from evalkit.core.text import printable
from evalkit.report.terminal import render_suite
from evalkit.runner.cases import run_cases
from evalkit.runner.isolation import in_new_process
from evalkit.runner.loader import load_suite
from evalkit.settings.checkout import INSTALLED_FOLDERS, is_under_tests
from evalkit.settings.suite import Suite


@dataclass
class Scored:
    passed: bool
    report: str
    faults: dict[str, str] = field(default_factory=dict)  # by case
    ran: bool = True
    warnings: list[str] = field(default_factory=list)  # shown even when it passed


def score_once(
    suite: Suite, only: Collection[str] | None, pythonpath: Sequence[Path], workers_folder: Path | None
) -> Scored:
    """Under xdist, the first worker to ask does the work and leaves the result for the others."""
    if workers_folder is None:
        return _score_apart(suite, only, pythonpath)
    from filelock import FileLock

    path = workers_folder / f"{suite.name}.json"
    # One lock for all suites: two of them may need the same proxy_port.
    with FileLock(workers_folder / "lock"):
        if not path.exists():
            write_verbatim(path, [json.dumps(asdict(_score_apart(suite, only, pythonpath)))], durable=False)
    return Scored(**json.loads(path.read_bytes()))


def _score_apart(suite: Suite, only: Collection[str] | None, pythonpath: Sequence[Path]) -> Scored:
    """In pytest's own process, other tests may have imported the target, patched it or filled its caches."""
    import_path = _source_first(suite.root.resolve(), pythonpath)
    scored = in_new_process(partial(_score, suite, only), quiet=False, import_path=import_path)
    return scored or Scored(False, f"{suite.name}: its process ended before it was scored.", ran=False)


def _source_first(root: Path, pythonpath: Sequence[Path]) -> list[str]:
    """pytest and conftests put the tests' folders first, where a stub would be taken for the target."""
    declared = [str(folder) for folder in pythonpath if not is_under_tests(folder, root)]
    return [*declared, *sorted(sys.path, key=lambda entry: _is_for_tests(Path(entry).resolve(), root))]


def _is_for_tests(folder: Path, root: Path) -> bool:
    if is_under_tests(folder, root):
        return True
    patterns = ("conftest.py", "test_*.py", "*_test.py")
    return folder.name not in ("src", *INSTALLED_FOLDERS) and any(any(folder.glob(each)) for each in patterns)


def _score(suite: Suite, only: Collection[str] | None) -> Scored:
    try:
        baseline = stored_baseline(suite)
        with load_suite(replace(suite, only=None if only is None else frozenset(only))) as loaded:
            run = run_cases(loaded)
        verdict = judge_run(run, baseline, suite, in_ci=True)
    except EvalkitError as error:
        return Scored(False, printable(str(error)), ran=False)
    faults = {case: printable("\n".join(texts)) for case, texts in verdict.case_faults.items()}
    if only is not None and verdict.exit_code and not faults:  # no verdict item will show why
        return Scored(False, render_suite(verdict), ran=False)
    warnings = [
        printable(f"  {name} is {standing.status}")
        for name, standing in verdict.judges.items()
        if standing.status != "calibrated"
    ]
    return Scored(verdict.exit_code == 0, render_suite(verdict), faults, warnings=warnings)
