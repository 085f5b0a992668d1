"""Picks what a command runs: its suites, and their cases by id, by tag, or as the last run got them wrong."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from evalkit.api.score import Options, for_each, score_suite
from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError, bad_input, suggest
from evalkit.core.files import write_verbatim
from evalkit.core.plain import to_json
from evalkit.gate.cases import wrong_cases
from evalkit.gate.verdict import SuiteVerdict, Verdict
from evalkit.runner.suite import load_cases
from evalkit.settings.project import Project, load_project
from evalkit.settings.suite import Suite

_MOST_SUGGESTED = 20_000


class Selection(Struct, frozen=True):
    """A case must fit each kind that is given, by any one of its values."""

    cases: Sequence[str] = ()
    tags: Sequence[str] = ()
    failed: bool = False

    def narrow(self, suites: Sequence[Suite]) -> list[Suite]:
        """Return the suites that have a chosen case. With no case wrong last time, `failed` chooses all."""
        wrong = {suite.name: _wrong_last_time(suite) if self.failed else set() for suite in suites}
        is_named = bool(self.cases or self.tags)
        fitting: dict[str, set[str]] = {suite.name: set() for suite in suites}
        ids, tags, by_failure = set[str](), set[str](), False
        suites = [replace(s, read_ahead=load_cases(s)) if is_named or wrong[s.name] else s for s in suites]
        for suite in suites:
            for case in suite.read_ahead or ():
                ids.add(case.id)
                tags |= _tags(case)
                by_failure = by_failure or case.id in wrong[suite.name]  # one may have been removed since
                if self._fits(case):
                    fitting[suite.name].add(case.id)
        if not (is_named or by_failure):
            return list(suites)
        chosen = {name: each & wrong[name] if by_failure else each for name, each in fitting.items()}
        narrowed = [replace(each, only=frozenset(chosen[each.name])) for each in suites if chosen[each.name]]
        _check_known("--case", "id", self.cases, ids)
        _check_known("--tag", "tag", self.tags, tags)
        if not narrowed:
            raise bad_input("--case, --tag and --failed", "no case fits them all", "Leave one out.")
        return narrowed

    def _fits(self, case: Case) -> bool:
        has_tag = not self.tags or not _tags(case).isdisjoint(self.tags)
        return has_tag and (not self.cases or case.id in self.cases)


def _tags(case: Case) -> set[str]:
    """Its own, and the `route:` ones that the gate's slices go by."""
    routes = (turn.expected["route"] for turn in case.exchanges if "route" in turn.expected)
    return {*case.tags, *(f"route:{route}" for route in routes)}


def _check_known(option: str, noun: str, wanted: Iterable[str], known: set[str]) -> None:
    for name in wanted:
        if name not in known:
            similar = suggest(name, sorted(known)[:_MOST_SUGGESTED]) if known else "Tag some cases."
            raise bad_input(option, f'no case has the {noun} "{name}"', similar)


def run_job(
    job: Callable[[Suite], SuiteVerdict],
    names: Sequence[str | PathLike[str]],
    after_all: Callable[[Project, Verdict, bool], None] | None,
    selection: Selection | None = None,
    **overrides: Any,
) -> Verdict:
    """`after_all` is told whether suites were named. Bad input gives an invalid verdict, as in a command."""
    try:
        project = load_project()
        suites = [suite.overridden(**overrides) for suite in project.suites([fspath(name) for name in names])]
        suites = suites if selection is None else selection.narrow(suites)
    except EvalkitError as error:
        return Verdict(problems=[str(error)])
    verdict = for_each(suites, job)
    if after_all is not None and suites[0].only is None:
        after_all(project, verdict, bool(names))
    return verdict


def score_and_remember(
    suite: Suite, options: Options, job: Callable[[Suite, Options], SuiteVerdict] = score_suite
) -> SuiteVerdict:
    verdict = job(suite, options)
    _remember_wrong_cases(suite, verdict)
    return verdict


def _remember_wrong_cases(suite: Suite, verdict: SuiteVerdict) -> None:
    """Note them for `--failed`. A case that did not run stays as the run before left it."""
    run, before = verdict.run, _wrong_last_time(suite)
    wrong = wrong_cases(verdict, suite.settings.gate)
    if run.partial or run.narrowed:
        wrong |= before if run.narrowed else before - {result.id for result in run.cases}
    if wrong != before:
        with suppress(EvalkitError):  # a read-only checkout is still scored
            write_verbatim(_path(suite).with_name(".gitignore"), ["*\n"], durable=False)
            write_verbatim(_path(suite), [to_json(sorted(wrong))], durable=False)


def _wrong_last_time(suite: Suite) -> set[str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_path(suite).read_bytes(), type=set[str])
    return set()


def _path(suite: Suite) -> Path:
    return suite.root / ".evalkit" / "last-run" / f"{suite.name}.json"
