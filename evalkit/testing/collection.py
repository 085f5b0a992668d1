"""Makes pytest collect each configured gold set."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Generator, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import shown
from evalkit.core.root import settings_files
from evalkit.settings.orphans import orphans
from evalkit.settings.project import load_project
from evalkit.settings.suite import Suite, baselines_folder
from evalkit.testing.items import REPORT, SUITE, CaseItem, GoldSetFile, SettingsFile, SuiteItem, VerdictItem

if TYPE_CHECKING:
    from evalkit.testing.results import Scored

_FOLDER = "evalkit_folder"


def _place(path: Path, parent: pytest.Collector) -> dict[str, Any]:
    """pytest gives every file outside its root directory the same empty id."""
    root = parent.config.rootpath
    if path.is_relative_to(root):
        return {"path": path}
    return {
        "path": path,
        "nodeid": Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix(),
    }


class GoldSets:
    def __init__(self, root: Path) -> None:
        files = settings_files(root) or sorted(baselines_folder(root).glob("*.jsonl"))
        self._problems_file = files[0].resolve()
        self._suites: dict[str, Suite] = {}
        self._files: dict[Path, list[str]] = {}  # the suites of each gold set
        self._problems: list[str] = []
        self._selected: dict[str, set[str] | None] = {}
        self._scored: dict[str, Scored] = {}
        self._headlines: dict[str, str] = {}
        self._workers_folder: Path | None = None
        self._pythonpath: list[Path] = []
        try:
            self._load(root)
        except EvalkitError as error:
            self._problems.append(str(error))

    def _load(self, root: Path) -> None:
        project = load_project(root)
        if project.file is None:
            cause = "there are baselines, but no settings say how to score them"
            next_step = "Name their suites in evalkit.toml, or pass --no-goldsets."
            raise bad_input(shown(baselines_folder(root)), cause, next_step)
        self._problems += map(str, orphans(project))
        # A baseline shows that a suite was gated, even if its settings have gone since.
        gated = {path.stem for path in project.baselines()} & {path.stem for path in project.goldset_files()}
        names = [*project.settings.suites] or sorted(gated)
        for suite in project.suites(names) if names else ():
            if suite.goldset.is_file():
                self._suites[suite.name] = suite
                self._files.setdefault(suite.goldset.resolve(), []).append(suite.name)
            else:
                self._problems.append(
                    f"{suite.place}: {shown(suite.goldset)} does not exist. Check the path."
                )

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._workers_folder is None:
            self._workers_folder = folder = Path(tempfile.mkdtemp(prefix="evalkit-"))
            node.config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        node.workerinput[_FOLDER] = str(self._workers_folder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        self._pythonpath = [folder.resolve() for folder in config.getini("pythonpath")]
        if folder := getattr(config, "workerinput", {}).get(_FOLDER):
            self._workers_folder = Path(folder)
        if config.args_source is not pytest.Config.ArgsSource.ARGS:
            files = [*self._files, *[self._problems_file] * bool(self._problems)]
            config.args = [*config.args, *map(str, files)]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        path = file_path.resolve()
        if path in self._files:
            suites = {name: partial(self._cases, name) for name in self._files[path]}
            return GoldSetFile.from_parent(
                parent, **_place(file_path, parent), suites=suites, scorer=self._score
            )
        if path == self._problems_file and self._problems:
            return SettingsFile.from_parent(parent, **_place(file_path, parent), problems=self._problems)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        # A gold set may be reached twice: by its own path, and inside a folder that is collected.
        kept = {item.key: item for item in items if isinstance(item, SuiteItem)}
        items[:] = [item for item in items if not isinstance(item, SuiteItem) or kept[item.key] is item]
        collected = Counter(item.suite for item in items if isinstance(item, CaseItem))
        yield
        cases: dict[str, set[str]] = {}
        for item in items:
            if isinstance(item, CaseItem):
                cases.setdefault(item.suite, set()).add(item.case)
        narrowed = {name for name in cases if len(cases[name]) < collected[name] and config.option.keyword}
        dropped = [item for item in items if isinstance(item, VerdictItem) and item.suite in narrowed]
        if dropped:
            items[:] = [item for item in items if item not in dropped]
            config.hook.pytest_deselected(items=dropped)
        whole = {item.suite for item in items if isinstance(item, VerdictItem)}
        self._selected = {name: ids for name, ids in cases.items() if name not in whole}

    def _cases(self, name: str) -> Iterable[Case]:
        from evalkit.runner.suite import load_cases

        return load_cases(self._suites[name])

    def _score(self, name: str) -> "Scored":
        from evalkit.testing.results import score_once

        if name not in self._scored:
            suite, only = self._suites[name], self._selected.get(name)
            self._scored[name] = score_once(suite, only, self._pythonpath, self._workers_folder)
        return self._scored[name]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        told: dict[str, Any] = dict(report.user_properties)
        if SUITE in told:
            self._headlines[told[SUITE]] = told[REPORT]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        names = sorted(self._suites)
        if not names or terminalreporter.config.option.collectonly:
            return
        terminalreporter.section("evalkit")
        for name in sorted(self._headlines):
            terminalreporter.line(self._headlines[name])
        if unjudged := [name for name in names if name not in self._headlines]:
            why = "this run was narrowed or stopped early, so only the cases that ran were checked"
            terminalreporter.line(f"No verdict for {', '.join(unjudged)}: {why}.")
