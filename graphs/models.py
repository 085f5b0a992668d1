"""The models that the graphs are handed. Under evalkit their calls are replayed from cassettes."""

import os

from evalkit import OpenAIChatModel, OpenAIEmbeddings

CHAT = OpenAIChatModel(
    os.environ.get("CHAT_MODEL") or "smollm2-1.7b-instruct",
    base_url=os.environ.get("CHAT_BASE_URL") or "http://127.0.0.1:8080/v1",
)
EMBEDDINGS = OpenAIEmbeddings(
    os.environ.get("EMBEDDING_MODEL") or "multilingual-minilm-l12",
    base_url=os.environ.get("EMBEDDING_BASE_URL") or "http://127.0.0.1:8081/v1",
)
