"""Answers to known requests, for when no model can be reached."""

import re

from graphs.orchestrator.tools import Metric, fetch_metric

_NAMES: dict[Metric, str] = {
    "revenue": "revenue|收入",
    "signups": "sign-?ups|注册数?",
    "churn": "churn|流失数?",
    "tickets": "tickets|工单数?",
    "refunds": "refunds|退款数?",
    "active_users": "active users|活跃用户数?",
}
# The whole request must fit, or "delete the revenue figures" would be answered with them.
_LOOK_UP = r"((show|get|fetch) (me )?(the )?|查询|查看|查一下)?({})( figures|数据)?[.?!。？]?"


def from_template(request: str) -> str | None:
    for metric, names in _NAMES.items():
        if re.fullmatch(_LOOK_UP.format(names), request.strip(), re.IGNORECASE):
            return fetch_metric(metric, [])
    return None
