"""`--baseline-ref`: the baseline and the gate of a git ref, so a branch cannot accept its own regression."""

import io
import subprocess
from collections.abc import Iterator
from pathlib import Path

from evalkit.baseline import read_baseline
from evalkit.errors import EvalkitError, bad_input
from evalkit.files import read_lines
from evalkit.gate.deciding import decide
from evalkit.gate.figures import number
from evalkit.gate.pairing import moved_yardsticks, pair, some
from evalkit.run import Run
from evalkit.settings.gate import GateSettings
from evalkit.settings.project import parse_settings
from evalkit.settings.suite import Suite, SuiteSettings

_BASELINES = "reports/baselines"
_MOST_LISTED = 100


class Reference:
    def __init__(self, ref: str, root: Path) -> None:
        self.ref = ref
        self._root = root
        self._commit = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
        folders = ("./", f"./{_BASELINES}/", "./reports/stress/")
        listing = self._git("ls-tree", "-z", "--name-only", self._commit, *folders)
        self._files = set(listing.split("\0"))
        self._suites: dict[str, SuiteSettings] = {}
        for name in sorted(self._files & {"evalkit.toml", "pyproject.toml"}):
            self._suites |= parse_settings(self._read(name), Path(f"{ref}:", name)).suites

    def suite_names(self) -> set[str]:
        baselines = (Path(name) for name in self._files if name.startswith(f"{_BASELINES}/"))
        return {*self._suites, *(path.stem for path in baselines if path.suffix == ".jsonl")}

    def choose(
        self, suite: Suite, own: Run | None, allow_change: bool
    ) -> tuple[Suite, Run | None, list[str]]:
        """The gate and the baseline to hold the suite to, and what to say about that."""
        if allow_change:
            return suite, own, [f"Since {self.ref}, {change}" for change in self._changes(suite, own)]
        if suite.name not in self.suite_names():
            return suite, own, [f"This suite is not in {self.ref}, so its own baseline and gate apply."]
        note = (
            f"The baseline and gate are {self.ref}'s. To use this checkout's, pass --allow-baseline-change."
        )
        return suite.with_gate(self._gate(suite)), self._baseline(suite), [note]

    def dropped_findings(self, suite: Suite) -> str | None:
        """Says so if the ref has saved stress findings that this checkout lacks."""
        path = suite.saved_findings
        name = path.relative_to(self._root).as_posix()
        theirs = {line.strip() for line in self._read(name).split("\n")} if name in self._files else set()
        ours = read_lines(path, "Restore it from version control.") if path.exists() else ()
        dropped = theirs - {"", *(line.strip() for _, line in ours)}
        return f"{len(dropped)} saved stress finding(s) are gone from {name}" if dropped else None

    def _baseline(self, suite: Suite) -> Run | None:
        name = f"{_BASELINES}/{suite.name}.jsonl"
        if name not in self._files:
            return None
        lines = enumerate(io.StringIO(self._read(name), newline=""), start=1)
        return read_baseline(Path(f"{self.ref}:{name}"), (each for each in lines if not each[1].isspace()))

    def _gate(self, suite: Suite) -> GateSettings:
        return self._suites.get(suite.name, SuiteSettings()).gate

    def _changes(self, suite: Suite, own: Run | None) -> Iterator[str]:
        """What the branch's own gate and baseline changed."""
        theirs, ours = self._gate(suite), suite.settings.gate
        for name in GateSettings.model_fields:
            if getattr(theirs, name) != getattr(ours, name):
                yield f"gate.{name} changed from {getattr(theirs, name)} to {getattr(ours, name)}"
        if dropped := self.dropped_findings(suite):
            yield dropped
        before = self._baseline(suite)
        if before is None or own is None:
            if own or before:
                yield f"the baseline is {'new' if own else 'gone'}"
            return
        everything, new, changed, gone = pair(own, before)
        verdict = decide(own, before, GateSettings(max_rise=dict.fromkeys(own.metrics, 0.0)))
        cases = {
            "cases accepted as worse": list(dict.fromkeys(change.case for change in verdict.regressions)),
            "cases accepted as crashing": [
                new.id for new, old in everything if new.error and not (old and old.error)
            ],
            "cases removed": gone,
            "cases with a changed input or label": changed,
            **moved_yardsticks(everything, own, theirs, own.metrics),
            "cases accepted as better": list(dict.fromkeys(change.case for change in verdict.gains)),
            "cases added": new,
        }
        yield from (f"{what}: {some(ids, most=_MOST_LISTED)}" for what, ids in cases.items() if ids)
        for name, figure in verdict.metrics.items():
            if figure.moved and figure.baseline is not None and figure.paired is not None:
                was, now = number(figure.baseline, figure.paired), number(figure.paired, figure.baseline)
                yield f"{name} went from {was} to {now}"

    def _read(self, name: str) -> str:
        return self._git("cat-file", "blob", f"{self._commit}:./{name}")

    def _git(self, *arguments: str) -> str:
        try:
            done = subprocess.run(["git", *arguments], cwd=self._root, capture_output=True, check=False)
        except OSError as error:
            raise self._error(f"git cannot be run ({error.strerror})") from None
        if done.returncode:
            raise self._error(f"git cannot read it ({done.stderr.decode(errors='replace').strip()})")
        return done.stdout.decode("utf-8-sig", errors="replace")

    def _error(self, cause: str) -> EvalkitError:
        next_step = "Check the name, and fetch the ref: CI often clones one commit alone."
        return bad_input(f"--baseline-ref {self.ref}", cause, next_step)
