"""A gold set's items: one for each case, and one for the suite's verdict."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError
from evalkit.core.text import item_names, printable

if TYPE_CHECKING:
    from evalkit.testing.results import Scored

# What a verdict's item tells the terminal summary, which under xdist is in another process.
SUITE, REPORT = "evalkit_suite", "evalkit_report"
_ACTED_ON = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout", "flaky")
Scorer = Callable[[str], "Scored"]  # by the suite's name


class GoldSetFile(pytest.File):
    def __init__(
        self, *, suites: Mapping[str, Callable[[], Iterable[Case]]], scorer: Scorer, **options: Any
    ) -> None:
        """`suites` has what reads each suite's cases, by its name."""
        super().__init__(**options)
        self._suites = suites
        self._scorer = scorer

    def collect(self) -> Iterator[pytest.Item]:
        for suite, read in self._suites.items():
            prefix = f"{suite}/" if len(self._suites) > 1 else ""
            shared: dict[str, Any] = {"suite": suite, "scorer": self._scorer}
            try:
                cases = {case.id: case.tags for case in read()}
            except EvalkitError:
                cases = {}  # the verdict's item reports it, and the project's other tests still run
            names, verdict = item_names([*cases])
            for case, tags in cases.items():
                item = CaseItem.from_parent(self, name=prefix + names[case], case=case, **shared)
                item.extra_keyword_matches.update(tags)
                for tag in filter(self._as_marker, tags):
                    item.add_marker(tag)
                yield item
            yield VerdictItem.from_parent(self, name=prefix + verdict, **shared)

    def _as_marker(self, tag: str) -> bool:
        """Register a tag as a marker, for `-m`, unless pytest would act on it and skip the case."""
        if not tag.isidentifier() or tag.startswith("_") or tag in _ACTED_ON:
            return False
        if (line := f"{tag}: the gold sets' cases with this tag") not in self.config.getini("markers"):
            self.config.addinivalue_line("markers", line)
        return True


class SettingsFile(pytest.File):
    """Collected only when something is wrong that no gold set's file could show."""

    def __init__(self, *, problems: list[str], **options: Any) -> None:
        super().__init__(**options)
        self._problems = problems

    def collect(self) -> Iterator[pytest.Item]:
        yield _ProblemItem.from_parent(self, name="suites", problems=self._problems)


class _Item(pytest.Item):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.stem}: {self.name}"


class _ProblemItem(_Item):
    def __init__(self, *, problems: list[str], **options: Any) -> None:
        super().__init__(**options)
        self._problems = problems

    def runtest(self) -> None:
        pytest.fail(printable("\n".join(self._problems)), pytrace=False)


class SuiteItem(_Item):
    def __init__(self, *, suite: str, scorer: Scorer, **options: Any) -> None:
        super().__init__(**options)
        self.suite = suite
        self.key: tuple[str, ...] = (suite,)
        self._scorer = scorer


class CaseItem(SuiteItem):
    """Fails for a miss, a new crash or a failed must_pass, and in a narrowed run if the case got worse."""

    def __init__(self, *, case: str, **options: Any) -> None:
        super().__init__(**options)
        self.case = case
        self.key += (case,)

    def runtest(self) -> None:
        scored = self._scorer(self.suite)
        if not scored.ran or self.case in scored.faults:
            pytest.fail(scored.faults.get(self.case, scored.report), pytrace=False)


class VerdictItem(SuiteItem):
    def runtest(self) -> None:
        scored = self._scorer(self.suite)
        summary = "\n".join([scored.report.partition("\n")[0], *scored.warnings])
        self.user_properties += [(SUITE, self.suite), (REPORT, summary)]
        if not scored.passed:
            pytest.fail(scored.report, pytrace=False)
