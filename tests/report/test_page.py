"""The page's limits and geometry, without a browser."""

from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.report.html.charts import Sample, trend
from evalkit.report.html.layout import lay_out
from tests.report.desk import write_graph

NAMES = st.sampled_from("abcdefgh")


def test_prompts_and_documents_are_not_repeated_for_each_case(shop):
    write_graph(shop, prompt="A long system prompt. " * 100 + "Its end.")
    shop.run("score", "--live", "--html", "run.html", code=0)
    page = shop.read("run.html")
    assert page.count("Its end.") == 1 and page.count('href="#prompt-1"') == 20
    assert "passage 0" in page and "passage 39" not in page and "and 37 more" in page


def test_a_large_suite_keeps_its_worst_cases_and_states_its_limits(project):
    rows = [
        {"id": f"c{n:05}", "input": f"text {n}", "expected": {"route": "a"}, "output": "a", "tags": [f"t{n}"]}
        for n in range(10_010)
    ]
    rows[-1] |= {"output": "b", "input": "x" * 100_000}
    project.goldset("large", rows)
    project.run("score", "--html", "run.html", code=0)
    page = project.read("run.html")
    assert (page.count('class="case'), page.count('class="trace"')) == (10_000, 1_000)
    assert page.index("large/c10009") < page.index("large/c00000")
    assert "The worst 10,000 of 10,010 are listed" in page and "96,000 more characters" in page
    assert len(page) < 4_000_000


def test_no_part_of_a_credential_is_shown(shop, model):
    shop.goldset("desk", [{"id": "leak", "input": "x " * 20 + model.key, "expected": {"route": "chat"}}])
    shop.run("report", "--live", code=0)
    pages = [content for name, content in shop.files().items() if name.startswith("reports/weekly/")]
    assert [(b"REDACTED" in page, model.key[:12].encode() in page) for page in pages] == [(True, False)] * 2


def test_a_trend_breaks_at_missing_and_invalid_weeks():
    values = {0: 0.5, 1: 0.7, 2: None, 3: 0.6, 5: 0.6, 6: 0.5}
    drawn = trend([Sample(at, value, value, value, "", "") for at, value in values.items()], 0, 6, None)
    assert drawn.line == "M2.0 100.0L18.0 0.0M50.0 50.0M82.0 50.0L98.0 100.0"
    assert (drawn.bottom, drawn.top) == ("0.5", "0.7")
    assert [mark.x for mark in drawn.marks if mark.y is None] == [34]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(NAMES, NAMES).filter(lambda link: link[0] != link[1]), unique=True, max_size=20))
def test_no_box_covers_another_or_an_edge(links):
    sizes = {name: (40 + 15 * at, 20 + 30 * (at % 3)) for at, name in enumerate("abcdefgh")}
    layout = lay_out(sizes, [link for link in links if link[0] != "h"], "h")
    boxes = layout.boxes.values()
    for one, other in combinations(boxes, 2):
        apart = one.y + one.height < other.y or other.y + other.height < one.y
        assert apart or abs(one.x - other.x) > (one.width + other.width) / 2
    for (source, target), points in layout.routes.items():
        for name, (x, y) in ((source, points[0]), (target, points[-1])):
            box = layout.boxes[name]
            assert y in (box.y, box.y + box.height) and abs(x - box.x) < box.width / 2
        for (x1, y1), (x2, y2) in pairwise(points):
            x, y = (x1 + x2) / 2, (y1 + y2) / 2
            assert not any(abs(x - b.x) < b.width / 2 and b.y < y < b.y + b.height for b in boxes)
