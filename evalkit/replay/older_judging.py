"""Reads from a cassette how its judge was asked, where format 1 asked in another way.

A verdict is found by its request, so such a case is still asked in that way.
"""

from collections.abc import Sequence
from typing import NamedTuple

from evalkit.core.plain import canonical
from evalkit.providers.fields import pick
from evalkit.replay.recording import Recording

EARLIER_TURNS = "conversation_so_far"  # in what a judge is shown


class Judging(NamedTuple):
    lone_turns: bool  # each turn was judged without those before it
    not_strict: frozenset[str]  # the models that gave verdicts under a schema that was not strict


def judging_of(recordings: Sequence[Recording]) -> Judging:
    later = [each for each in recordings if each.judge and each.turn]
    is_old = any(each.format == 1 for each in later)
    return Judging(
        is_old and not any(EARLIER_TURNS in canonical(each.request.body) for each in later),
        frozenset(each.request.model or "" for each in recordings if _is_loose_verdict(each)),
    )


def _is_loose_verdict(recording: Recording) -> bool:
    form = pick(recording.request.body, dict, "response_format", "json_schema")
    is_verdict = pick(form, list, "schema", "required") == ["reason", "verdict"]
    return is_verdict and "strict" not in form and recording.response.status == 200
