"""What is searched, and what a search returns."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

KNOWLEDGE_BASE = Path(__file__).with_name("knowledge_base.jsonl")


class Document(NamedTuple):
    id: str
    title: str
    text: str

    @property
    def full_text(self) -> str:
        return f"{self.title}\n{self.text}"


class Hit(NamedTuple):
    id: str
    score: float


def load_documents(path: Path = KNOWLEDGE_BASE) -> list[Document]:
    with path.open(encoding="utf-8") as lines:
        return [Document(**json.loads(line)) for line in lines if line.strip()]


def best(scores: Iterable[tuple[str, float]], limit: int) -> list[Hit]:
    """Rounds, and breaks ties by id, or a last digit could change the next prompt on another machine."""
    hits = (Hit(id, round(score, 6)) for id, score in scores)
    return sorted(hits, key=lambda hit: (-hit.score, hit.id))[:limit]
