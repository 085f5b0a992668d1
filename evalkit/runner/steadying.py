"""Before a run becomes the baseline: replay it again, and leave out the writes that differ by chance."""

from evalkit.replay.player import Mode
from evalkit.run import CaseResult, Run, StepDigest
from evalkit.runner.bench import Bench
from evalkit.runner.running import run_cases


def steady(run: Run, bench: Bench) -> None:
    traced = {result.id: result for result in run.cases if result.steps}
    if not traced or bench.session.mode is not Mode.REPLAY:
        return
    again = run_cases(bench, (case for case in bench.goldset if case.id in traced)).cases
    # Gathered by node over all cases: a coarse clock or a small random number may repeat in any one of them.
    volatile = {found for second in again for found in _differing(traced[second.id], second)}
    for result in traced.values():
        result.steps = tuple(_without(step, volatile) for step in result.steps)
    if flaky := [second.id for second in again if second.scores != traced[second.id].scores]:
        run.warnings.append(f"a second replay scored {len(flaky)} case(s) differently, such as {flaky[0]}")


def _differing(first: CaseResult, second: CaseResult) -> set[tuple[str, str]]:
    return {
        (one.node, key)
        for one, other in zip(first.steps, second.steps, strict=False)
        if one.node == other.node
        for key, written in one.writes.items()
        if other.writes.get(key) != written
    }


def _without(step: StepDigest, volatile: set[tuple[str, str]]) -> StepDigest:
    writes = {key: None if (step.node, key) in volatile else value for key, value in step.writes.items()}
    return step._replace(writes=writes)
