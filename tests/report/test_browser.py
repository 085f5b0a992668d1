import json
import re
from importlib.util import find_spec

import pytest

from tests.agents import answer, lookup_suite
from tests.report import desk
from tests.report.desk import TODAY, WEEK
from tests.report.test_review import agent, fill_in, rows
from tests.services import program, unavailable

pytestmark = pytest.mark.in_process


MARKUP = "\"'></title></script></style></svg><img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture(scope="module")
def browser():
    if find_spec("playwright") is None:
        unavailable("the playwright package is not installed")
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a week's page. It may ask for no other file, and show no dialog or error."""
    noise, pages = [], []

    def visit(project, **options):
        url = (project.root / "reports" / "weekly" / f"{WEEK}.html").as_uri()
        page = browser.new_page(**options)
        page.on("request", lambda request: request.url == url or noise.append(request.url))
        for event in ("dialog", "console", "pageerror"):
            page.on(event, lambda what: noise.append(what))
        page.goto(url)
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not noise


def test_markup_in_every_field_stays_text(shop, model, visit):
    def marked(field):
        return f"{field}{MARKUP}"

    names = tuple(marked(field).replace("/", "") for field in ("node", "subgraph", "inner"))
    desk.write_graph(shop, names, marked("model"), marked("prompt"))
    ruling = json.dumps({"reason": marked("reason"), "verdict": "no"})
    model.reply = lambda body: ruling if body["model"] == "judge-model" else marked("reply")
    shop.edit("evalkit.toml", "[suites.desk]", '[suites."a&amp;\'b"]\ngoldset = "goldsets/desk.jsonl"')
    case = {"expected": {"route": marked("label")}, "tags": [marked("tag")], "must_pass": True}
    inputs = {"id": marked("input") + "\u202e\x00", "other": marked("crash")}
    shop.goldset("desk", [{"id": marked(name), "input": text, **case} for name, text in inputs.items()])
    shop.write(
        "log.jsonl", json.dumps({"input": marked("logged"), "output": marked("output"), "time": TODAY})
    )
    command = ["report", "--live", "--date", TODAY, "--traffic", "log.jsonl"]
    shop.run(*command, code=1)
    old = desk.earlier(desk.history(shop)[0], 1)
    old["suites"][marked("gone")] = old["suites"]["logged-traffic"]
    desk.write_history(shop, [old])
    shop.run(*command, code=1)

    page = visit(shop)
    text = page.locator("main").text_content()
    fields = [
        "id",
        "input",
        "label",
        "tag",
        "model",
        "prompt",
        "reply",
        "crash",
        "reason",
        "logged",
        "output",
        "gone",
    ]
    assert [
        each for each in [*map(marked, fields), *names, "a&amp;'b", "\\u202e\\x00"] if each not in text
    ] == []
    assert (page.locator("img, [onerror]").count(), page.locator("script").count()) == (0, 1)
    assert page.eval_on_selector_all("a", "links => links.every(a => a.getAttribute('href')[0] == '#')")
    page.select_option("[name=suite]", "a&amp;'b")
    assert page.locator(".case:visible").count() == 2
    tags = set(re.findall(r"</?(\w*)", shop.read(f"reports/weekly/{WEEK}.md")))
    assert tags <= {"b", "details", "summary"}


def test_the_policy_refuses_any_other_script(shop, browser):
    shop.run("score", "--live", "--html", "run.html", code=0)
    page = browser.new_page()
    page.set_content(
        shop.read("run.html").replace("</main>", "<script>document.title = 'ran'</script></main>")
    )
    assert page.title() == "NO BASELINE · evalkit run"
    assert page.locator("#filter").is_visible()
    page.close()


def test_old_stands_beside_new_and_over_it_on_a_phone(project, browser):
    lookup_suite(project, one={"route": "a", "answer": f"It takes 30 days. {MARKUP}"})
    answer(project, one={"route": "a", "answer": f"It takes {MARKUP} days. {MARKUP}"})
    project.run("score", "--html", "run.html", code=0)
    page = browser.new_page(viewport={"width": 1300, "height": 700})
    page.set_content(project.read("run.html"))
    assert [page.locator(tag).all_text_contents() for tag in ("del", "ins", "img")] == [["30"], [MARKUP], []]
    for width, beside in ((1300, True), (340, False)):
        page.set_viewport_size({"width": width, "height": 700})
        old, new = (each.bounding_box() for each in page.locator(".diff p").all())
        assert old != new and (old["y"] == new["y"]) == beside
        assert page.evaluate("document.documentElement.scrollWidth") == width
    page.close()


def test_the_filter_and_the_page_without_it(shop, visit):
    more = [{"id": f"more-{n}", "input": f"another {n}", "expected": {"route": "help"}} for n in range(20)]
    shop.goldset("desk", desk.cases(crashing=1) + more)
    shop.run("report", "--live", "--date", TODAY, code=1)
    page = visit(shop)

    def shown():
        return page.locator(".case:not([hidden]) .what .mono").all_text_contents()

    assert shown()[:2] == ["desk/case-00", "desk/case-16"]
    page.select_option("[name=status]", "wrong")
    page.fill("[name=words]", "ODD hello")
    assert shown() == ["desk/case-17", "desk/case-19"]
    page.select_option("[name=status]", "")
    page.fill("[name=words]", "more-9")
    page.press("[name=words]", "Enter")
    assert page.locator("output").text_content() == "1 of 40"
    page.locator(".case:not([hidden]) summary").click()
    page.locator(".case[open] a").click()
    assert page.get_by_text("Pick a route.").is_visible()

    bare = visit(shop, java_script_enabled=False)
    assert not bare.locator("#filter").is_visible()
    bare.locator(".case summary").first.click()
    assert "ValueError: crash 0" in bare.locator(".case[open]").inner_text()
    assert "1 failed" in bare.locator(".node.failing .node.failing").text_content()


BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w{2,24}/g)) {
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
  return broken;
}"""


def test_a_year_in_light_and_dark_on_a_phone_and_in_print(shop, visit):
    command = ["report", "--live", "--date", TODAY]
    shop.run(*command, code=0)
    weeks = desk.made_up_year(desk.history(shop)[0])
    weeks[-1]["suites"]["desk"]["tokens"] = 1
    desk.write_history(shop, weeks)
    shop.run(*command, code=0)

    def background(page):
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light, dark = (visit(shop, color_scheme=scheme) for scheme in ("light", "dark"))
    assert background(light) != background(dark)
    chart = light.locator(".trend").first
    marks = [
        chart.locator(kind).count()
        for kind in ("circle.live", "circle.replayed", ".gap.invalid", ".gap.fail")
    ]
    assert marks == [46, 5, 1, 1]
    assert light.locator(".badge", has_text="worse").is_visible()
    light.locator(".case summary").first.click()
    for width in (1300, 830, 340):
        light.set_viewport_size({"width": width, "height": 700})
        assert light.evaluate(BROKEN_WORDS) == []
    dark.emulate_media(media="print")
    assert background(dark) == "rgb(255, 255, 255)" and not dark.locator("#filter").is_visible()
    phone = visit(shop, viewport={"width": 340, "height": 700})
    phone.locator(".case summary").first.click()
    assert phone.evaluate("document.documentElement.scrollWidth") == 340


@pytest.fixture
def page(browser, project):
    """A tab, which may ask for nothing but the review, and show no dialog or error."""
    noise, page = [], browser.new_page()
    page.on("request", lambda request: request.url.endswith("review.html") or noise.append(request.url))
    for event in ("dialog", "console", "pageerror"):
        page.on(event, lambda what: noise.append(what))
    yield page
    page.close()
    assert not noise


def save(page, project):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(project.root / "saved.json")


def test_bare_questions_become_a_gated_suite(project, model, page):
    model.reply = lambda body: {"France?": "Paris", "Peru?": "Cusco"}[body["messages"][-1]["content"]]
    project.write(
        "agent.py",
        """
        from evalkit import OpenAIChatModel

        def run(question):
            return OpenAIChatModel("m").complete([{"role": "user", "content": question}]).text
        """,
    )
    project.write("evalkit.toml", '[suites.faq]\ntarget = "agent:run"\ngoldset = "goldsets/faq.csv"')
    project.write("goldsets/faq.csv", "input\nFrance?\nPeru?\n")
    assert "--record" in project.run("review", "faq", "--output", "review.html", code=2).out
    project.run("review", "faq", "--output", "review.html", "--record", code=0)
    page.goto((project.root / "review.html").as_uri())
    page.keyboard.type("Auu")
    page.locator("body").dispatch_event("keydown", {"key": "\u043e", "code": "KeyJ", "bubbles": True})
    page.keyboard.type("aueLima")
    page.reload()
    assert page.locator("output").text_content() == "2 of 2 reviewed"
    assert "Peru?" in page.locator("article:focus").text_content()
    save(page, project)
    project.run("review", "faq", "--apply", "saved.json", code=0)
    assert project.read("goldsets/faq.csv") == "input,answer\nFrance?,Paris\nPeru?,Lima\n"
    assert "No label changed" in project.run("review", "faq", "--apply", "saved.json", code=0).out
    project.run("accept", code=0)
    project.run("score", code=0)
    project.edit("agent.py", ".text", ".text[:2]")
    assert "france" in project.run("score", code=1).out


def test_markup_stays_text_and_verdicts_reach_calibrate(project, model, page):
    def marked(field):
        return f"=1+{field}{MARKUP}</textarea>"

    model.reply = lambda body: json.dumps({"reason": marked("reason"), "verdict": "yes"})
    settings = 'metrics = ["answer_match", "judge:accuracy"]\n[judge]\nmodel = "judge-model"'
    agent(project, {marked("input"): marked("old"), "b": "fine"}, settings)
    first = {"id": marked("id"), "input": marked("input"), "expected": {"answer": marked("label")}}
    project.goldset("faq", [first, {"input": "b"}])
    project.run("record", code=0)
    project.run("accept", code=0)
    project.write("answers.json", json.dumps({marked("input"): marked("new"), "b": "set password="}))
    project.run("review", "faq", "--output", "review.html", "--record", code=0)
    page.goto((project.root / "review.html").as_uri())
    text = page.locator("article").first.text_content()
    assert all(marked(field) in text for field in ("id", "input", "old", "new", "reason"))
    assert json.loads(page.locator("textarea").first.input_value()) == [marked("label")]
    assert page.locator("img").count() == 0
    page.locator("textarea").first.fill(marked("typed"))
    page.keyboard.press("Escape")
    page.keyboard.type("njy")
    page.reload()
    page.screenshot(path=project.root / "review.png")
    save(page, project)
    project.run("review", "faq", "--apply", "saved.json", code=0)
    assert rows(project) == [first | {"expected": {"answer": marked("typed")}}, {"input": "b"}]
    [file] = (project.root / "calibration").iterdir()
    assert project.run("calibrate", file, "--json", code=0).json["rows"] == 2

    def verdicts():
        return sorted((row["output"], row["label"]) for row in map(json.loads, file.read_text().splitlines()))

    assert verdicts() == [(marked("new"), False), ("set password=", True)]
    project.run("review", "faq", "--output", "review.xlsx", "--record", code=0)
    fill_in(project, {(2, "agree with judge:accuracy"): "No"})
    assert "No label changed" in project.run("review", "faq", "--apply", "review.xlsx", code=0).out
    assert verdicts() == [(marked("new"), False), ("set password=", False)]
