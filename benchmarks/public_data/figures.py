"""Figures out of what `evalkit score --json` prints."""

from typing import Any


def figures(metrics: Any) -> str:
    """Each metric with its 95% interval."""
    return ", ".join(
        f"{name} {each['value']:.3f} ({each['low']:.3f} to {each['high']:.3f})"
        for name, each in metrics.items()
    )
