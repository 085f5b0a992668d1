"""A suite split over several machines: run one shard, and gate them all together."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from hashlib import file_digest, sha256
from pathlib import Path

from evalkit.api.score import Options, running, score_suite
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import shown
from evalkit.core.plain import digest
from evalkit.core.run import Run, Shard
from evalkit.gate.cases import incident_texts
from evalkit.gate.shards import merge_shards
from evalkit.gate.verdict import Reason, SuiteVerdict
from evalkit.metrics.evidence import check_soundness
from evalkit.runner.cases import run_cases
from evalkit.runner.spellings import join_spellings
from evalkit.settings.checkout import git_output
from evalkit.settings.suite import Suite, SuiteSettings

_NOT_BY_RUNS = (":/", ":!reports", ":!.evalkit", ":/!*.pyc")  # all but what running a shard may change
_CODE_IN_REPORTS = ("reports/*.py",)


def score_shard(suite: Suite, options: Options, number: int, total: int) -> SuiteVerdict:
    """A shard is not gated: a gain in one may offset a loss in another."""
    try:
        with running(suite, options) as (loaded, watch):
            cases = (case for case in loaded.goldset if _shard_of(case.id, total) == number)
            run = run_cases(loaded, cases, watch=watch)
        run.shard = Shard(
            number, total, _identity(suite.root, suite.goldset), _options_digest(suite.settings)
        )
    except EvalkitError as error:
        run = Run(suite.name, problems=[str(error)])
    reasons = [Reason("invalid", text) for text in (*run.problems, *incident_texts(run))]
    reasons.append(
        Reason("inconclusive", f"shard {number}/{total} has no verdict of its own: run `evalkit merge`")
    )
    return SuiteVerdict(run, reasons)


def score_merged(suite: Suite, options: Options, saved: Sequence[Run]) -> SuiteVerdict:
    shards = [run for run in saved if run.suite == suite.name]
    if not shards:
        next_step = "Run it in every shard, or name the suites to merge with --suite."
        raise bad_input(suite.name, "no saved shard holds this suite", next_step)
    if not suite.goldset.is_file():
        raise bad_input(
            shown(suite.goldset), "the gold set is not here", "Merge in a checkout of the project."
        )
    run = merge_shards(shards, _identity(suite.root, suite.goldset))
    if len(shards) > 1:
        join_spellings(run)
        check_soundness(run)
    verdict = score_suite(replace(suite, narrowed=run.narrowed), options, lambda *_: run)
    mark = shards[0].shard
    if suite.configured and mark and mark.options != _options_digest(suite.settings):
        verdict.notes.append("The shards ran with other settings than the suite's, such as another --target.")
    return verdict


def _shard_of(case: str, total: int) -> int:
    """By id, so that a case stays in its shard when others come and go."""
    return zlib.crc32(case.encode(errors="replace")) % total + 1


def _options_digest(settings: SuiteSettings) -> str:
    return digest(settings.model_dump(mode="json", exclude={"jobs", "gate"}))


def _identity(root: Path, goldset: Path) -> str:
    """Stands for the gold set and, in a git checkout, the commit with the edits to any of its files."""
    commit = git_output(root, "rev-parse", "HEAD")
    # The plumbing command, which no user's settings reword.
    for paths in (_NOT_BY_RUNS, _CODE_IN_REPORTS) if commit else ():
        if edits := git_output(root, "diff-index", "-p", "--full-index", "HEAD", "--", *paths):
            commit += sha256(edits).hexdigest().encode()
    with goldset.open("rb") as file:
        return digest([file_digest(file, "sha256").hexdigest(), commit.decode().strip()])
