"""A compiled LangGraph as a target. Imported only once the user's target has imported LangGraph."""

from evalkit.targets.langgraph.target import LangGraphTarget

__all__ = ["LangGraphTarget"]
