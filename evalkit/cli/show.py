from collections.abc import Iterator
from typing import Any

import click

from evalkit.api.score import find_prompt_edits, stored_baseline
from evalkit.cli import options
from evalkit.cli.output import print_text
from evalkit.gate.cases import incident_texts
from evalkit.gate.comparison import Comparison, Terms
from evalkit.gate.differences import differences
from evalkit.gate.figures import number
from evalkit.gate.reference import Reference
from evalkit.replay.player import Mode
from evalkit.report.blocks import Block, Field, Paragraph
from evalkit.report.case import CaseView
from evalkit.report.sections.cases import NO_OUTPUTS, old_and_new
from evalkit.report.sections.prompts import edit_list
from evalkit.report.terminal import as_terminal
from evalkit.runner.cases import run_cases
from evalkit.runner.loader import load_suite
from evalkit.settings.project import load_project

_ALL = 100_000


@click.command("show", epilog="Example: evalkit show routing refund-window")
@click.argument("name", metavar="SUITE")
@click.argument("case")
@options.overrides
@options.live
@click.option("--baseline-ref", metavar="REF", help="Compare the case with this git ref's baseline.")
def command(name: str, case: str, live: bool, baseline_ref: str | None, **overrides: Any) -> int:
    """Replay one case, and show it in full.

    It prints the input, labels, path, calls and scores, and what changed since the baseline.
    """
    suite = load_project().suites([name])[0].overridden(**overrides)
    reference = None if baseline_ref is None else Reference(baseline_ref, suite.root)
    baseline = reference.baseline(suite.name, suite.origin) if reference else stored_baseline(suite)
    with load_suite(suite, Mode.LIVE if live else Mode.REPLAY, detailed=True) as loaded:
        run = run_cases(loaded, [loaded.goldset.find(case)])
    result, view = run.cases[0], CaseView(most_turns=_ALL, most_steps=_ALL, most_items=_ALL, most_prompts=0)
    assert result.detail is not None
    tags = " ".join([*result.tags, *["must_pass"] * result.must_pass])
    blocks = [
        Paragraph([f"{suite.name}/{result.id}  {tags}".rstrip()]),
        *view.blocks(result.detail),
        *_since(Comparison(run, baseline, Terms(suite.settings.gate, suite.root))),
        edit_list(find_prompt_edits(run, baseline, suite, reference)),
    ]
    print_text("\n\n".join([as_terminal(blocks, most=_ALL, opened=_ALL), *incident_texts(run)]))
    return 2 if result.incidents else 0


def _since(comparison: Comparison) -> Iterator[Block]:
    if comparison.changed:
        yield Field("baseline", "It was accepted with another input or label, so it is not compared.")
    for _, old in comparison.everything.shared():
        found = differences(comparison)
        yield Field("baseline", ", ".join(f"{name} {number(value)}" for name, value in old.scores.items()))
        yield from old_and_new(found, old.id)
        yield Paragraph(NO_OUTPUTS * bool(found.without_outputs))
