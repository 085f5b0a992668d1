"""Keyword search on other people's labels: SciFact (Allen Institute for AI) and CMRC2018 (Cui et al.)."""

import csv
import io
import json
import math
import os
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import pytest

from graphs.rag.documents import Document
from graphs.rag.search import Search

DATA = Path(os.environ.get("EVALKIT_PUBLIC_DATA") or Path(__file__).parents[3] / "shared" / "data")


def folder(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"{name} is not in the folder that EVALKIT_PUBLIC_DATA names")
    return DATA / name


def sentences(cell):
    return " ".join(quoted[1:-1] for quoted in re.findall(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", cell))


def ndcg_at_10(hits, relevant):
    gain = sum(1 / math.log2(rank + 2) for rank, hit in enumerate(hits[:10]) if hit.id in relevant)
    return gain / sum(1 / math.log2(rank + 2) for rank in range(min(len(relevant), 10)))


def test_english_ndcg_on_scifact():
    scifact = folder("scifact")
    with zipfile.ZipFile(scifact / "scifact.zip") as archive:
        rows = csv.DictReader(io.StringIO(archive.read("corpus_train.csv").decode()))
    search = Search(Document(row["doc_id"], row["title"], sentences(row["abstract"])) for row in rows)
    lines = (scifact / "queries.jsonl").read_bytes().splitlines()
    queries = {query["_id"]: query["text"] for query in map(json.loads, lines)}
    relevant = defaultdict(set)
    for line in (scifact / "qrels" / "test.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        query, document, _ = line.split("\t")
        relevant[query].add(document)

    ndcg = mean(ndcg_at_10(search.keyword(queries[query]), ids) for query, ids in relevant.items())

    print(f"SciFact nDCG@10 {ndcg:.3f}")
    assert (len(search.documents), len(relevant)) == (5183, 300)
    assert ndcg >= 0.66


def test_chinese_recall_on_cmrc2018():
    articles = json.loads((folder("cmrc2018") / "cmrc2018_dev.json").read_bytes())["data"]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    search = Search(Document(passage["id"], "", passage["context"]) for passage in passages)

    found = [
        [hit.id for hit in search.keyword(question["question"], 1)] == [passage["id"]]
        for passage in passages
        for question in passage["qas"]
    ]

    print(f"CMRC2018 recall@1 {mean(found):.3f}")
    assert (len(passages), len(found)) == (848, 3219)
    assert mean(found) >= 0.95
