"""`--baseline-ref`: the baseline and the gate of a git ref, so a branch cannot accept its own regression."""

import io
import subprocess
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from evalkit.core.baseline import read_baseline
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import read_lines
from evalkit.core.root import has_section
from evalkit.core.run import Origin, Run
from evalkit.gate.comparability import moved_cases, moved_settings
from evalkit.gate.comparison import Comparison, Terms
from evalkit.gate.differences import differences
from evalkit.gate.figures import figure_for, number
from evalkit.gate.pairs import newly_forbidden, pair, slices, some
from evalkit.gate.verdict import SuiteVerdict
from evalkit.settings.gate import GateSettings
from evalkit.settings.project import Project, parse_settings
from evalkit.settings.suite import SuiteSettings

_BASELINES = "reports/baselines"
_MOST_LISTED = 100


def gone_since(ref: str, project: Project, scored: Collection[str], named: bool) -> list[str]:
    try:
        return list(Reference(ref, project.root).gone_suites(project, scored, named))
    except EvalkitError:
        return []  # every suite has reported it already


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

    def gone_suites(self, project: Project, scored: Collection[str], named: bool) -> Iterator[str]:
        """Says which of the ref's suites nothing here would score."""
        here = {*scored, *project.settings.suites}
        if named:  # another command may score a suite that has no settings, and had none
            here |= {path.stem for path in project.baselines()} - set(self._suites)
        for name in sorted(self.suite_names() - here):
            yield f'The suite "{name}" is in {self.ref}, but gone here.'
        if not self.suite_names() and (places := self._projects()):
            yield f"{self.ref} has no evalkit project at this place, but has one in {some(places)}."

    def _projects(self) -> list[str]:
        """The folders of the ref that hold settings or baselines."""
        found = set()
        for name in self._git("ls-tree", "-rz", "--full-tree", "--name-only", self._commit).split("\0"):
            path = PurePosixPath(name)
            if path.match(f"{_BASELINES}/*.jsonl"):
                found.add(path.parents[2])
            elif path.name == "evalkit.toml" or (
                path.name == "pyproject.toml"
                and has_section(self._git("cat-file", "blob", f"{self._commit}:{name}").encode())
            ):
                found.add(path.parent)
        return [f"{folder}/" for folder in sorted(found)]

    def show_changes(
        self,
        verdict: SuiteVerdict,
        gate: GateSettings,
        own: Run | None,
        theirs: Run | None,
        dropped: str | None,
    ) -> None:
        """Set a run that its own baseline has judged against the ref's, since that is what is reviewed."""
        old_gate = self.gate(verdict.name)
        changes = (*_gate_changes(old_gate, gate), dropped, *self._baseline_changes(own, theirs, old_gate))
        verdict.notes += [f"Since {self.ref}, {change}" for change in changes if change]
        verdict.against = self.ref
        if theirs is not None:
            found = differences(Comparison(verdict.run, theirs, Terms(gate, self._root)))
            worse = {change.case for change in found.losses}
            # Those that only the checkout's own baseline shows may be why it failed.
            found.losses += [change for change in verdict.regressions if change.case not in worse]
            verdict.differences = found
        everything = pair(verdict.run, theirs)[0]
        groups = {group.name: group for group in (everything, *slices(everything, gate.slices))}
        for at, figure in enumerate(verdict.figures):
            if figure.value is not None:
                verdict.figures[at] = figure_for(figure.metric, figure.kind, groups[figure.slice])
                verdict.figures[at].verdict = figure.verdict

    def dropped_findings(self, path: Path) -> str | None:
        """Says so if the ref has saved stress findings that this checkout lacks."""
        name = path.relative_to(self._root).as_posix()
        theirs = {line.strip() for line in self._read(name).split("\n")} if name in self._files else set()
        ours = read_lines(path, "Restore it from version control.") if path.exists() else ()
        dropped = theirs - {"", *(line.strip() for _, line in ours)}
        return f"{len(dropped)} saved stress finding(s) are gone from {name}" if dropped else None

    def baseline(self, suite: str, origin: Origin) -> Run | None:
        name = f"{_BASELINES}/{suite}.jsonl"
        if name not in self._files:
            return None

        def lines() -> Iterator[tuple[int, str]]:
            numbered = enumerate(io.StringIO(self._read(name), newline=""), start=1)
            return (each for each in numbered if not each[1].isspace())

        run = read_baseline(Path(f"{self.ref}:{name}"), lines)
        if not run.origins:  # it does not hold its settings, but the ref does
            settings = self._suites.get(suite, SuiteSettings())
            has_target = settings.target is not None or "target" not in origin.settings
            run.origins = [origin._replace(settings=settings.scoring(has_target))]
        return run

    def copy_cassettes(self, folder: Path, into: Path) -> Path:
        """Write a folder of cassettes, as the ref has it, under another. Returns its place there."""
        name = folder.relative_to(self._root).as_posix()
        with suppress(EvalkitError):  # the ref may have none
            archive = self._git_bytes(
                "archive", "--format=zip", "-0", self._commit, "--", f":(literal){name}"
            )
            zipfile.ZipFile(io.BytesIO(archive)).extractall(into)
        return into / name

    def gate(self, suite: str) -> GateSettings:
        return self._suites.get(suite, SuiteSettings()).gate

    def _baseline_changes(self, own: Run | None, before: Run | None, gate: GateSettings) -> Iterator[str]:
        if before is None or own is None:
            if own or before:
                yield f"the baseline is {'new' if own else 'gone'}"
            return
        yield from moved_settings(own, before)
        gate = GateSettings(max_rise=dict.fromkeys(own.metrics, 0.0), slices=gate.slices)
        comparison = Comparison(own, before, Terms(gate, self._root))
        losses, gains = comparison.changes
        pairs = list(comparison.everything)
        cases = {
            "cases accepted as worse": list(dict.fromkeys(change.case for change in losses)),
            "cases accepted as crashing": [
                new.id for new, old in pairs if new.error and not (old and old.error)
            ],
            "cases accepted as running what they forbid": [
                new.id for new, old in pairs if newly_forbidden(new, old)
            ],
            "cases removed": comparison.gone,
            "cases with a changed input or label": comparison.changed,
            **moved_cases(comparison),
            "cases accepted as better": list(dict.fromkeys(change.case for change in gains)),
            "cases added": comparison.new,
        }
        yield from (f"{what}: {some(ids, most=_MOST_LISTED)}" for what, ids in cases.items() if ids)
        for figure in (check.figure for check in comparison.checks if check.group.name is None):
            if figure.moved and figure.baseline is not None and figure.paired is not None:
                was, now = number(figure.baseline, figure.paired), number(figure.paired, figure.baseline)
                yield f"{figure.metric} went from {was} to {now}"

    def _read(self, name: str) -> str:
        return self._git("cat-file", "blob", f"{self._commit}:./{name}")

    def _git(self, *arguments: str) -> str:
        return self._git_bytes(*arguments).decode("utf-8-sig", errors="replace")

    def _git_bytes(self, *arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=self._root, capture_output=True, check=False)
        except OSError as error:
            raise self._error(f"git cannot be run ({error.strerror})") from None
        if done.returncode:
            raise self._error(f"git cannot read it ({done.stderr.decode(errors='replace').strip()})")
        return done.stdout

    def _error(self, cause: str) -> EvalkitError:
        next_step = "Check the name, and fetch the ref: CI often clones one commit alone."
        return bad_input(f"--baseline-ref {self.ref}", cause, next_step)


def _gate_changes(theirs: GateSettings, ours: GateSettings) -> Iterator[str]:
    for name in GateSettings.model_fields:
        if getattr(theirs, name) != getattr(ours, name):
            yield f"gate.{name} changed from {getattr(theirs, name)} to {getattr(ours, name)}"
        elif name == "max_drop" and name in ours.model_fields_set - theirs.model_fields_set:
            yield "gate.max_drop is set, so a gain may offset a loss"
