"""A verdict as one web page, which makes no outside request and reads well without JavaScript."""

from evalkit.report.html.page import render_run

__all__ = ["render_run"]
