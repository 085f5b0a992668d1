"""The judge's settings."""

from evalkit.settings.base import Table, Text


class JudgeSettings(Table):
    model: Text
