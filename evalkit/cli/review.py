from pathlib import Path

import click

from evalkit.api.review import Applied, apply_review, write_review
from evalkit.api.score import Options
from evalkit.api.selection import Selection
from evalkit.cli import options
from evalkit.cli.output import print_text
from evalkit.cli.progress import progress_bar
from evalkit.core.files import shown
from evalkit.gate.cases import incident_texts
from evalkit.gate.pairs import count
from evalkit.replay.player import Mode
from evalkit.report.calibration import render_calibration
from evalkit.settings.project import load_project


@click.command("review", epilog="Example: evalkit review answers --output review.html")
@click.argument("name", metavar="SUITE")
@click.option("--output", type=options.FILE, help="Write a page (.html) or a workbook (.xlsx) to label in.")
@click.option("--apply", "returned", type=options.FILE, help="Apply what the page saved, or the workbook.")
@click.option("--by", "reviewer", metavar="NAME", help="Who reviewed it, which a calibration will say.")
@click.option("--record", is_flag=True, help="Call the model for what is not recorded, and record it.")
@options.target
@options.selection
def command(
    name: str,
    output: Path | None,
    returned: Path | None,
    reviewer: str | None,
    record: bool,
    target: str | None,
    selection: Selection,
) -> int:
    """Have someone label cases and check the judge.

    --output writes a page or a workbook for them, and --apply writes their corrections to the gold set.
    """
    if (output is None) == (returned is None):
        raise click.UsageError("Give either --output or --apply.")
    suite = load_project().suites([name])[0].overridden(target=target)
    if returned is not None:
        if record or selection != Selection():
            raise click.UsageError("--record, --case, --tag and --failed go with --output.")
        applied = apply_review(suite, returned, (reviewer or "").strip() or "an unnamed reviewer")
        print_text(_in_words(applied, suite.goldset, suite.argument()))
        return 2 if applied.refused else 0
    if reviewer is not None:
        raise click.UsageError("--by goes with --apply.")
    assert output is not None
    how = Options(Mode.RECORD if record else Mode.REPLAY, progress=progress_bar)
    run = write_review(selection.narrow([suite])[0], output, how)
    problems = [*run.problems, *incident_texts(run)]
    if problems and not record:
        problems.append("Or add --record to this command, which needs no labels.")
    back = "it" if output.suffix.lower() == ".xlsx" else "the file that it saves"
    done = (
        f"Wrote {count(len(run.cases))} to {shown(output)}. Give {back} to `evalkit review {name} --apply`."
    )
    print_text("\n".join([*problems, done]))
    return 2 if problems else 0


def _in_words(applied: Applied, goldset: Path, argument: str) -> str:
    lines = [f"Refused {text}" for text in applied.refused]
    if applied.relabelled:
        lines.append(f"Relabelled {count(applied.relabelled)} in {shown(goldset)}.")
        if applied.unlabelled:
            lines.append(f"Still without a label: {count(applied.unlabelled)}.")
        lines.append(f"Next, `evalkit record {argument}` and `evalkit accept {argument}`.")
    else:
        lines.append("No label changed.")
    for file, result in applied.calibrated.items():
        lines += ["", f"Saved {count(applied.verdicts[file], 'verdict')} in {shown(file)}."]
        if isinstance(result, str):
            lines += [
                f"No calibration is stored: {result}",
                f"Run `evalkit calibrate {shown(file)} --record`.",
            ]
        else:
            lines.append(render_calibration(result))
    return "\n".join(lines)
