"""Finds the metrics that could not have failed, or could not have passed, whatever the target did."""

from evalkit.case import Case
from evalkit.errors import suggest
from evalkit.metrics.labelled import names_of
from evalkit.metrics.shapes import as_tools
from evalkit.run import Run, is_budget
from evalkit.runner.bench import Bench
from evalkit.runner.trial import Trial


class Evidence:
    """What a run's cases asked about, and what its target showed."""

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.names: set[str] = set()  # tools that were called or offered to a model
        self.forbidden: set[str] = set()
        self.finished = False

    def add(self, case: Case, trials: list[Trial]) -> None:
        for turn in case.turns or (case,):
            self.forbidden.update(turn.expected.get("forbidden", ()))
        for trial in trials:
            self.finished |= not (trial.attempt.outcomes[-1].error or trial.player.incidents)
            for outcome in trial.attempt.outcomes:
                self.keys.update(outcome.output)
                if "tools" in outcome.output:
                    self.names.update(call.name for call in as_tools(outcome.output["tools"]))
                    for call in outcome.trace.calls:
                        offered = call.request.get("tools") if isinstance(call.request, dict) else None
                        self.names.update(tool.name for tool in as_tools(offered))


def check_run(run: Run, evidence: Evidence, bench: Bench) -> None:
    """Add to the run's problems. The scores that such a metric gave mean nothing, so they are withdrawn."""
    if not evidence.finished:
        if all(result.error for result in run.cases):
            run.problems.append("every case crashed, so there is no output to score")
        return
    # A case that was cut short, or left out, may be the very one that outputs the key.
    whole = not run.partial and not any(result.incidents for result in run.cases)
    for metric in bench.metrics:
        if whole and metric.reads and evidence.keys.isdisjoint(metric.reads):
            keys = " or ".join(f'"{key}"' for key in metric.reads)
            next_step = "Return it from the target, or say where it is with the setting `outputs`."
            _withdraw(run, metric.name, f"{metric.name} reads {keys}, which no case outputs", next_step)
        elif whole and metric.label == "forbidden":
            _check_forbidden(run, evidence, bench)
        elif is_budget(metric.name) and (node := metric.name.partition(":")[2]):
            known = {*run.usage, *(run.topology.paths() if run.topology else ())}
            if node not in known and (whole or run.topology):
                _withdraw(
                    run, metric.name, f"{metric.name} names no node of the target", suggest(node, known)
                )


def _check_forbidden(run: Run, evidence: Evidence, bench: Bench) -> None:
    if run.topology is None:
        return
    nodes = {name for node in (*run.topology.paths(), *run.usage) for name in names_of(node)}
    known = nodes | evidence.names | bench.target.tool_names
    for name in sorted(evidence.forbidden - known):
        run.problems.append(
            f'the forbidden name "{name}" is no node or tool of the graph. {suggest(name, known)}'
        )


def _withdraw(run: Run, metric: str, cause: str, next_step: str) -> None:
    run.problems.append(f"{cause}. {next_step}")
    for result in run.cases:
        if metric in result.scores and not result.error:
            result.scores = {name: value for name, value in result.scores.items() if name != metric}
            result.unscored = {**result.unscored, metric: cause}
