"""A call's key: its method, path and body, after the normalisers that the suite asks for."""

import re
from collections.abc import Sequence
from typing import Any

from evalkit.plain import digest
from evalkit.replay.exchange import Request

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_TIME = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
# On Azure this end of the base URL chooses the model, whatever the body says.
_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/]+)$")
NORMALISERS = {
    "date": (
        rf"(?<!\d)\d{{4}}-\d\d-\d\d(?:[T ]{_TIME})?|(?<!\d)\d{{1,2}}/\d{{1,2}}/\d{{4}}"
        r"|\d{4}年\d{1,2}月\d{1,2}日"
        rf"|{_WEEKDAY}(?:{_MONTH} \d{{1,2}},? \d{{4}}|\d{{1,2}} {_MONTH},? \d{{4}})"
    ),
    "time": _TIME,
    "uuid": r"(?i)(?<![0-9a-f])[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}(?![0-9a-f])",
}


class Keys:
    """`normalise` holds names from NORMALISERS, or regular expressions for text that may vary."""

    def __init__(self, normalise: Sequence[str] = ()) -> None:
        self.normalise = tuple(normalise)
        self._patterns = [re.compile(NORMALISERS.get(name, name)) for name in normalise]

    def of(self, request: Request) -> str:
        return digest(self.matched_part(request), size=16)

    def matched_part(self, request: Request) -> dict[str, Any]:
        part = {"method": request.method, "path": request.path, **request.payload}
        if self._patterns:
            part = self._blank(part)
            if request.model is not None:  # a model's name often ends in a date
                part["body"]["model"] = request.model
        if "api-version=" in request.path and (deployment := _AZURE_DEPLOYMENT.search(request.base_url)):
            part["deployment"] = deployment[1]
        return part

    def _blank(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._blank(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self._blank(item) for item in data]
        if isinstance(data, str):
            for pattern in self._patterns:
                data = pattern.sub("<varies>", data)
        return data
