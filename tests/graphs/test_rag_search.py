import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rank_bm25 import BM25Okapi

from evalkit import ModelError
from graphs.rag.documents import Document, Hit, load_documents
from graphs.rag.rerank import rerank
from graphs.rag.search import Search
from graphs.rag.tokens import tokenize

PETS = [Document("cat", "Cats", "A cat purrs."), Document("dog", "Dogs", "A dog barks.")]


class PetEmbeddings:
    def __init__(self, failures=0):
        self.batches, self.failures = [], failures

    def embed(self, texts):
        self.batches.append(texts)
        time.sleep(0.01)  # lets other threads in
        if len(self.batches) <= self.failures:
            raise ModelError("down")
        return [[float("cat" in text), float("dog" in text or "puppy" in text)] for text in texts]


class PositiveOkapi(BM25Okapi):
    def _calc_idf(self, holders):
        self.idf = {term: math.log((self.corpus_size + 1) / (n + 0.5)) for term, n in holders.items()}


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The Refunds were declined", ["refund", "declin"]),
        ("退款政策", ["退款", "款政", "政策"]),
        ("错误Ｅ４０１２，钱", ["错误", "e4012", "钱"]),
        ("page_size", ["page", "size"]),
        ("?! 👍", []),
    ],
)
def test_tokens(text, terms):
    assert tokenize(text) == terms


@pytest.mark.parametrize("query", ["refund to a card", "API key key E4012", "商业版的存储空间", "workspace"])
def test_scores_equal_those_of_rank_bm25(query):
    documents = load_documents()
    reference = PositiveOkapi([tokenize(each.full_text) for each in documents], k1=1.2, b=0.75)
    scores = zip(documents, reference.get_scores(tokenize(query)), strict=True)
    expected = {document.id: score for document, score in scores if score}

    assert expected
    assert dict(Search(documents).keyword(query, len(documents))) == pytest.approx(expected, abs=1e-6)


def test_a_term_in_half_the_documents_still_counts():
    assert not BM25Okapi([tokenize(each.full_text) for each in PETS]).get_scores(["cat"]).any()
    assert ids(Search(PETS).keyword("cat")) == ["cat"]


def test_ties_go_by_id_even_at_the_limit():
    search = Search(Document(id, "", "same words") for id in "dbeac")
    assert ids(search.keyword("words", 2)) == ["a", "b"]


@pytest.mark.parametrize("documents", [[], [Document("blank", "", "")], PETS])
@pytest.mark.parametrize("query", ["", "the", "zebra"])
@pytest.mark.filterwarnings("error")
def test_nothing_to_find(documents, query):
    assert Search(documents).keyword(query) == []


def test_a_repeated_id_is_refused():
    with pytest.raises(ValueError, match="'cat'"):
        Search([*PETS, PETS[0]])


def test_hybrid_finds_by_meaning_and_by_words():
    search = Search(PETS, PetEmbeddings())
    assert search.keyword("puppy") == []
    assert ids(search.hybrid("puppy")) == ["dog", "cat"]
    assert ids(search.hybrid("barking")) == ["dog", "cat"]


def test_documents_are_embedded_once_and_only_when_needed():
    embeddings = PetEmbeddings()
    search = Search(PETS, embeddings)
    search.keyword("cat")
    assert embeddings.batches == []
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(search.hybrid, ["puppy"] * 8))
    assert sorted(map(len, embeddings.batches)) == [1] * 8 + [2]


def test_a_failed_build_is_tried_again():
    search = Search(PETS, PetEmbeddings(failures=1))
    with pytest.raises(ModelError):
        search.hybrid("puppy")
    assert search.hybrid("puppy")[0].id == "dog"


def test_the_vector_index_can_be_replaced():
    class LastIndex:
        def __init__(self, ids, vectors):
            self.last = ids[-1]

        def search(self, vector, limit):
            return [Hit(self.last, 1.0)]

    assert ids(Search(PETS, PetEmbeddings(), LastIndex).hybrid("kitten")) == ["dog"]


def test_rerank_prefers_the_title_and_near_terms_and_keeps_ten():
    filler = " lorem" * 20
    documents = {
        "far": Document("far", "", f"reset{filler} password"),
        "near": Document("near", "", f"reset password{filler}"),
        "title": Document("title", "Reset password", f"reset password{filler}"),
        **{str(n): Document(str(n), "", filler) for n in range(10)},
    }
    order = rerank("reset password", dict.fromkeys(documents, 1.0), documents)
    assert order == ["title", "near", "far", *"0123456"]
