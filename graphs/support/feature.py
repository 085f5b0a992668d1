"""Questions about the product, answered with the best article. This desk is told nothing of the customer."""

from functools import partial

from evalkit.graph import CompiledGraph
from graphs.rag.search import Search
from graphs.support.desk import DeskState, Update, Visible, build_desk, say


def find_article(search: Search, state: DeskState) -> Update:
    hits = search.keyword(state["input"], limit=1)
    if not hits:
        return {"failed": True}
    return say("article", "answered", **search.documents[hits[0].id]._asdict())


def build(search: Search) -> CompiledGraph:
    return build_desk(DeskState, Visible, {"find_article": partial(find_article, search)})
