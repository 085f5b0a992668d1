"""Finds the metrics that could not have failed, or could not have passed, whatever the target did."""

from collections.abc import Iterator

from evalkit.errors import suggest
from evalkit.metrics.labelled import names_of
from evalkit.metrics.paths import beyond
from evalkit.run import Run, is_budget


def check_soundness(run: Run) -> None:
    """Add to the run's problems. The scores that such a metric gave mean nothing, so they are withdrawn."""
    if run.cases and not run.partial and all(result.error for result in run.cases):
        run.problems.append("every case crashed, so there is no output to score")
        return
    # A case that was cut short, or left out, may be the very one that outputs the key.
    if run.partial or any(result.incidents for result in run.cases):
        return
    evidence = run.evidence
    nodes = {*run.usage, *(run.topology.paths() if run.topology else ())}
    for metric in run.metrics:
        reads, node = evidence.reads.get(metric), metric.partition(":")[2]
        if reads and evidence.outputs.isdisjoint(reads):
            keys = " or ".join(f'"{key}"' for key in reads)
            next_step = "Return it from the target, or say where it is with the setting `outputs`."
            _withdraw(run, metric, f"{metric} reads {keys}, which no case outputs", next_step)
        elif is_budget(metric) and node and node not in nodes:
            _withdraw(run, metric, f"{metric} names no node of the target", suggest(node, nodes))
    if run.topology is not None and "forbidden_avoided" in run.metrics:
        known = evidence.tools.union(*map(names_of, nodes))
        for name in sorted(evidence.forbidden - known):
            cause = f'the forbidden name "{name}" is no node or tool of the graph'
            run.problems.append(f"{cause}. {suggest(name, known)}")


def forbidden_in_vain(run: Run, stop_after: str | None) -> Iterator[str]:
    if stop_after is None or run.topology is None or "forbidden_avoided" not in run.metrics:
        return
    cut = beyond(stop_after, run.topology)
    possible = run.evidence.tools.union(*map(names_of, {*run.topology.paths()} - cut))
    for name in sorted({name for node in cut for name in names_of(node)} & run.evidence.forbidden - possible):
        cause = f'the forbidden node "{name}" could only run after stop_after = "{stop_after}"'
        yield f"{cause}, so nothing checks it. Take one of the two out"


def _withdraw(run: Run, metric: str, cause: str, next_step: str) -> None:
    run.problems.append(f"{cause}. {next_step}")
    for result in run.cases:
        if metric in result.scores and not result.error:
            result.scores = {name: value for name, value in result.scores.items() if name != metric}
            result.unscored = {**result.unscored, metric: cause}
