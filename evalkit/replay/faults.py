"""What `Player.play` may raise to stand for a failing network. Each hook raises its library's own error.

A body that breaks off part-way is a Response with `cut_off` set.
"""


class Fault(Exception):
    """No answer came."""


class TimedOut(Fault):
    """The service took too long."""


class Dropped(Fault):
    """The connection closed before any answer."""
