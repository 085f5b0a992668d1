"""Says, before a command runs cases again and again, which tools will really run each time."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from evalkit.core.errors import EvalkitError
from evalkit.core.trace import ReportedTool
from evalkit.replay.store import CassetteStore
from evalkit.replay.tools import ALL, tool_of
from evalkit.runner.suite import LoadedSuite
from evalkit.runner.trial import TrialRunner
from evalkit.tracing.tools import asked_unseen

# Until the target is loaded, only their names tell handoffs and structured output from tools.
_NO_TOOL = re.compile(r"transfer_to_\w+|final_(?:result|answer)\w*|set_model_response")


class RerunNotice:
    def __init__(self, suite: str, recorded: Iterable[str], say: Callable[[str], None]) -> None:
        self._suite, self._say = suite, say
        self._settled = {re.split("[:.]", entry)[-1] for entry in recorded}  # recorded, or named already

    def from_cassettes(self, folder: Path) -> None:
        """Name the tools that a model has asked for. This needs no target, so nothing has run yet."""
        store, asked = CassetteStore(folder), set[str]()
        for path in sorted(store.folder.glob("*.json")):
            with suppress(EvalkitError):  # whoever plays it reports what is wrong with it
                for each in store.open(path).recordings:
                    self._settled.update(filter(None, [tool_of(each.request)]))
                    if each.request.kind == "chat" and not each.judge:
                        asked.update(call.name for call in each.reply().tool_calls)
        self._name({name for name in asked if not _NO_TOOL.fullmatch(name)})

    def from_target(self, loaded: LoadedSuite) -> None:
        """Name the other tools that the target is known to have."""
        self._settled |= loaded.session.network.recorded_tools.names
        self._name({name for each in loaded.harness.target.observed() for name in each.tools or ()})

    def from_trials(self, trials: list[TrialRunner]) -> None:
        """Name those that only a run shows, before the replay that checks its recordings."""
        for trial in trials:
            log, traces = trial.player.tools, [outcome.trace for outcome in trial.result.outcomes]
            asked = {name for trace in traces for name in asked_unseen(trace)} - log.held
            reported = (tool for trace in traces for tool in trace.tools if isinstance(tool, ReportedTool))
            self._name(asked.union(tool.name for tool in (*log.ran, *reported)) - log.recorded)

    def _name(self, tools: set[str]) -> None:
        if ALL not in self._settled and (names := sorted(tools - self._settled)):
            self._settled.update(names)
            self._say(
                f"{self._suite}: these tools really run each time that a case is replayed: "
                f"{', '.join(names)}. To have one run only once, name it in recorded_tools."
            )
