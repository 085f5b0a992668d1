"""Has Hypothesis search combinations of faults, and shrink the one that it finds."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from random import Random
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, Verbosity, configuration, find, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample, Unsatisfiable

from evalkit.stress.fault_runner import Seed
from evalkit.stress.faults import ALWAYS, Fault

_MOST_FAULTS = 3
_TIMES = (1, ALWAYS, 2, 3)  # the simplest first

_Combination = tuple[Seed, tuple[Fault, ...]]


def combine(
    choices: Mapping[Seed, list[Fault]],
    breaks: Callable[[Seed, tuple[Fault, ...]], bool],
    runs: int,
    random: Random,
) -> bool:
    """Whether some combination `breaks` the target. Its smallest form is among those that were tried."""
    by_seed = [st.tuples(st.just(seed), _combinations(faults)) for seed, faults in choices.items()]
    how = settings(
        max_examples=runs,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    try:
        with _leaving_no_files(), _reading_no_source():
            find(st.one_of(by_seed), lambda drawn: breaks(*drawn), settings=how, random=random)
    except (NoSuchExample, Unsatisfiable):
        return False
    except Flaky:
        pass
    return True


def _combinations(faults: list[Fault]) -> st.SearchStrategy[tuple[Fault, ...]]:
    """A call, a family and then a fault, or the many ways to damage a field would crowd out the rest."""
    calls = [list(same) for _, same in groupby(faults, lambda fault: fault.call)]
    families = [
        st.sampled_from([fault for fault in call if fault.family == family])
        for call in calls
        for family in dict.fromkeys(fault.family for fault in call)
    ]
    timed = st.builds(
        lambda fault, times: fault._replace(times=times), st.one_of(families), st.sampled_from(_TIMES)
    )
    return st.lists(timed, min_size=1, max_size=_MOST_FAULTS, unique=True).map(tuple)


@contextmanager
def _leaving_no_files() -> Iterator[None]:
    with TemporaryDirectory(prefix="evalkit-") as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(None)


@contextmanager
def _reading_no_source() -> Iterator[None]:
    """Hypothesis would parse each of the project's modules for constants, which mean nothing among faults."""
    providers = sys.modules.get("hypothesis.internal.conjecture.providers")
    if (is_local := getattr(providers, "is_local_module_file", None)) is None:  # not every version does
        yield
        return
    vars(providers)["is_local_module_file"] = lambda path: False
    try:
        yield
    finally:
        vars(providers)["is_local_module_file"] = is_local
