"""Explaining a run that did not end."""

from evalkit.graph.errors import StepLimitError
from evalkit.graph.plan import Task, node_of

_ROUNDS_SHOWN = 12


def step_limit_error(prefix: str, rounds: list[list[Task]]) -> StepLimitError:
    """`rounds` holds the nodes of each superstep, and last those that were due next."""
    *path, due = [" + ".join(dict.fromkeys(prefix + node_of(task) for task in tasks)) for tasks in rounds]
    lines = [f'The graph reached its limit of {len(path)} steps, with "{due}" still to run.']
    if cycle := _last_cycle([*path, due]):
        lines.append(f"It is going round: {_shortened(cycle)}")
    lines.append(f"The path so far: {_shortened(path)}")
    lines.append("Give the cycle a way to END, or raise step_limit in compile().")
    return StepLimitError("\n".join(lines))


def _last_cycle(path: list[str]) -> list[str]:
    """The stretch since the last node's previous visit, or one that repeats whole if there is one."""
    laps = [lap for lap in range(1, min(len(path), 200)) if path[-1 - lap] == path[-1]]
    repeating = [lap for lap in laps if path[-lap:] == path[-2 * lap : -lap]]
    return path[-1 - (repeating or laps)[0] :] if laps else []


def _shortened(path: list[str]) -> str:
    if len(path) > _ROUNDS_SHOWN:
        half = _ROUNDS_SHOWN // 2
        path = [*path[:half], f"({len(path) - _ROUNDS_SHOWN} more)", *path[-half:]]
    return " → ".join(path)
