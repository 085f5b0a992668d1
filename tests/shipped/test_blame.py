"""Blame, measured on faults planted across the reference graphs."""

from collections import Counter

from tests.shipped.faults import FAULTS


def blamed_nodes(copy, suite):
    regressions = copy.run("score", suite, "--json").suite["regressions"]
    return Counter({each["case"]: each["node"] for each in regressions}.values())


def test_the_right_node_is_named_for_nine_faults_in_ten(copy):
    right, wrong = [], []
    for fault in FAULTS:
        sound = copy.read(fault.file)
        copy.edit(fault.file, fault.old, fault.new)
        named = blamed_nodes(copy, fault.suite)
        copy.write(fault.file, sound)
        if named:  # a fault counts as named only if it is so for every case that it harmed
            (right if set(named) <= set(fault.nodes.split()) else wrong).append((fault, named))
    print(f"{len(FAULTS)} planted, {len(right) + len(wrong)} regressed, {len(right)} named", *wrong, sep="\n")
    assert len(right) + len(wrong) >= 30
    assert len(right) >= 0.9 * (len(right) + len(wrong))


def test_a_random_id_and_a_new_key_in_an_earlier_node_take_no_blame(copy):
    graph = "graphs/rag/__init__.py"
    copy.edit(graph, '"decided_by": decided_by}', '"decided_by": __import__("uuid").uuid4().hex}')
    copy.run("accept", "retrieval", code=0)
    accepted = copy.read("reports/baselines/retrieval.jsonl")
    copy.run("accept", "retrieval", code=0)
    assert copy.read("reports/baselines/retrieval.jsonl") == accepted
    copy.edit(graph, '{"intent": kind,', '{"answer": state["input"], "intent": kind,')
    copy.edit("graphs/rag/rerank.py", "_KEPT = 10", "_KEPT = 1")
    assert set(blamed_nodes(copy, "retrieval")) == {"rerank"}


def test_a_node_inside_a_subgraph_is_named(copy):
    parent = """
        from evalkit.graph import END, START, StateGraph
        from graphs import rag

        builder = StateGraph(rag.State)
        builder.add_node("rag", rag.graph)
        builder.add_edge(START, "rag")
        builder.add_edge("rag", END)
        graph = builder.compile()
    """
    copy.write("parent.py", parent)
    copy.write("evalkit.toml", '[suites.retrieval]\ntarget = "parent:graph"\nstop_after = "rag/rerank"')
    copy.run("accept", "retrieval", code=0)
    copy.edit("graphs/rag/search.py", "+= 1 / (_RANK_OFFSET + rank)", "+= rank")
    assert set(blamed_nodes(copy, "retrieval")) == {"rag/hybrid_search"}
