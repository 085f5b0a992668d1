"""When the weekly report raises an alarm."""

from evalkit.settings.base import Table


class AlarmSettings(Table):
    pass
