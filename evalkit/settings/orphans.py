"""Tells whose each baseline is. One that no suite has is never scored, so it could never fail."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evalkit.core.errors import EvalkitError
from evalkit.core.files import read_lines, shown
from evalkit.settings.project import Project


class Orphan(NamedTuple):
    path: Path
    goldset: Path | None  # its gold set, if the baseline names one that still exists
    ad_hoc: bool  # accepted from the command line, with no settings of its own
    is_gone: bool  # the suite was taken out for certain, so `accept` may delete the baseline

    def __str__(self) -> str:
        start = f'{shown(self.path)}: the suite "{self.path.stem}" has this baseline but is gone'
        if self.is_gone:
            return f"{start}. If that is meant, delete the file or run `evalkit accept`."
        return f"{start} from the settings, or was never in them. Name it there, or delete the file."


def orphans(project: Project) -> Iterator[Orphan]:
    """Where the settings name no suite, the files in goldsets/ are the suites."""
    files = set() if project.settings.suites else {path.stem for path in project.goldset_files()}
    for path in project.baselines():
        if path.stem not in project.settings.suites:
            orphan = _read(path, project)
            was_configured = orphan.goldset is not None and not orphan.ad_hoc
            if path.stem not in files or was_configured:
                yield orphan


def unaccounted(project: Project, scored: Collection[str]) -> list[Orphan]:
    """For a run of named suites: the baselines that no other command could be scoring either."""
    listed = {project.suite(name).goldset for name in project.settings.suites}
    found = []
    for orphan in orphans(project):
        if orphan.goldset is None and not orphan.is_gone:  # it does not say where it came from
            stands_alone = orphan.path.stem in scored or not listed
        elif orphan.goldset is None:  # its gold set may have moved
            stands_alone = orphan.ad_hoc and orphan.path.stem in scored
        else:
            stands_alone = orphan.ad_hoc and orphan.goldset not in listed
        found += [] if stands_alone else [orphan]
    return found


def _read(path: Path, project: Project) -> Orphan:
    from evalkit.core.baseline import NEXT_STEP, read_baseline

    try:
        origins = read_baseline(path, lambda: islice(read_lines(path, NEXT_STEP), 1)).origins
    except EvalkitError:
        origins = []
    if not origins:
        return Orphan(path, None, ad_hoc=False, is_gone=False)
    goldset, ad_hoc = project.root / origins[0].goldset, origins[0].ad_hoc
    if not goldset.is_file():
        return Orphan(path, None, ad_hoc, is_gone=True)
    return Orphan(path, goldset, ad_hoc, is_gone=not ad_hoc and bool(project.settings.suites))
