"""What a variant changes in the agent's requests, and which of the suite's recordings it may use."""

import re

from evalkit.replay.recording import Recording
from evalkit.replay.swap import Swap
from evalkit.settings.variants import Variant

_ADDRESS = re.compile(r"(URL|API_BASE|ENDPOINT|HOST)$", re.IGNORECASE)


def swap_of(variant: Variant) -> Swap:
    return Swap(variant.model, variant.base_url, {*variant.env.values()})


def may_borrow(variant: Variant, recording: Recording) -> bool:
    """Whether the suite's recording may answer. One name may be two models at two addresses."""
    if recording.judge or recording.request.kind != "chat":
        return True
    recorded_at = recording.request.base_url
    if variant.base_url is not None:
        return swap_of(variant).address(recorded_at) == recorded_at
    named = [value for name, value in variant.env.items() if _ADDRESS.search(name) or "://" in value[:8]]
    return not named or any(f"{value.rstrip('/')}/" in f"{recorded_at}/" for value in named)
