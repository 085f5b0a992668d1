from typing import Any

import click

from evalkit.api.prune import add_calibrations, find_unused
from evalkit.cli import options
from evalkit.cli.output import print_text
from evalkit.core.files import shown
from evalkit.gate.pairs import count
from evalkit.replay.folder import delete_unused_texts, unused_texts
from evalkit.replay.stored_text import FOLDER, StoredText
from evalkit.settings.project import load_project


@click.command("prune", epilog="Example: evalkit prune --delete")
@options.goldsets
@options.overrides
@click.option("--delete", is_flag=True, help="Delete what is listed.")
def command(goldsets: tuple[str, ...], delete: bool, **overrides: Any) -> int:
    """Replay, and list the recorded calls that no case uses.

    It deletes them only with --delete, and never after an incomplete run. It keeps the calls that the
    baseline needs, and those that a cache made unnecessary in this run. Calls that cases share are pruned
    only when every suite is replayed, and those of `calibrate` only when no suite is named.
    """
    project = load_project()
    suites = [suite.overridden(**overrides) for suite in project.suites(goldsets)]
    for suite in suites:
        if suite.narrowed:
            raise suite.error("a run that --metric narrows leaves calls unused", "Leave the option out.")
    found = find_unused(suites)
    calibrations = [] if goldsets else add_calibrations(found, project)
    for each in found.unused:
        share = "all" if each.calls == each.total else f"{each.calls} of"
        print_text(f"{shown(each.path)}: {share} {count(each.total, 'call')} unused")
    for note in found.notes:
        print_text(note)
    calls = count(sum(each.calls for each in found.unused), "unused call")
    every = [folder for suite in suites for folder in (suite.cassettes, *suite.variants_folder.glob("*"))]
    folders = [StoredText(folder) for folder in (*every, *calibrations) if (folder / FOLDER).exists()]
    if delete:
        for each in found.unused:
            each.delete()
    texts = sum(delete_unused_texts(each) if delete else len(unused_texts(each)) for each in folders)
    listed = f"{calls} and {count(texts, 'stored text')} that no call refers to" if texts else calls
    if not found.unused and not texts:
        print_text("Nothing to prune.")
    else:
        print_text(f"Deleted {listed}." if delete else f"Found {listed}. Add --delete to delete them.")
    return 0
