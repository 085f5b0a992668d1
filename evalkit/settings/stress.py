"""What `evalkit stress` holds a target to."""

from evalkit.settings.base import Table


class StressSettings(Table):
    pass
