"""From what size `--executor ray` pays: python -m benchmarks.ray_break_even

Times whole `evalkit score` commands, alone and on a local Ray that is already running, for a target that
computes for a set time. Each way is fitted as a fixed cost plus a cost per case, from two sizes.
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.project import Project
from tests.scale.local_ray import running_ray

WORKERS = min(os.cpu_count() or 1, 8)
SMALL = 16
LARGE_BY_MILLISECONDS = {0: 20_000, 1: 4_000, 10: 600}
TARGET = """
    import time

    def run(text):
        end = time.thread_time() + {seconds}
        while time.thread_time() < end:
            pass
        return text
"""


def seconds(project: Project, cases: int, *options: str) -> float:
    project.goldset("s", [{"input": f"q{n}", "expected": {"answer": f"q{n}"}} for n in range(cases)])
    started = time.perf_counter()
    finished = project.python("-m", "evalkit", "score", "--json", *options)
    took = time.perf_counter() - started
    assert finished.code == 0 and finished.suite["cases"] == cases, finished.text
    return took


def fit(project: Project, large: int, *options: str) -> tuple[float, float]:
    """The fixed seconds, and the seconds for each case."""
    few, many = seconds(project, SMALL, *options), seconds(project, large, *options)
    each = (many - few) / (large - SMALL)
    return few - SMALL * each, each


def main() -> None:
    with TemporaryDirectory() as folder, running_ray(WORKERS) as (variables, _):
        project = Project(Path(folder))
        project.env |= variables
        project.write("evalkit.toml", '[suites.s]\ntarget = "agent:run"\n')
        project.write("agent.py", TARGET.format(seconds=0))
        seconds(project, SMALL, "--executor", "ray")  # the first command also unpacks and compiles evalkit
        print(f"| Work in a case | One process | Ray, {WORKERS} workers | Pays from |\n|---|---|---|---|")
        for milliseconds, large in LARGE_BY_MILLISECONDS.items():
            project.write("agent.py", TARGET.format(seconds=milliseconds / 1000))
            alone, spread = fit(project, large), fit(project, large, "--executor", "ray")
            saved = alone[1] - spread[1]
            size = f"{max(1, (spread[0] - alone[0]) / saved):,.0f} cases" if saved > 0 else "never"
            costs = " | ".join(
                f"{fixed:.1f} s + {each * 1000:.2f} ms a case" for fixed, each in (alone, spread)
            )
            print(f"| {milliseconds} ms | {costs} | {size} |", flush=True)


if __name__ == "__main__":
    main()
