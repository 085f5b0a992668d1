"""Made-up credentials reach no output, and ordinary identifiers come through whole."""

import base64
import hashlib
import json
import random
import string
import time
from urllib.parse import quote
from xml.etree import ElementTree

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.core.scrubber import Place, Scrubber
from tests.replay.service import by_default

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def drawn(seed, length=40, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def pem(body):
    marker = "PRIVATE" + " KEY-----"
    return f"-----BEGIN RSA {marker}\n{body}\n{body[::-1]}\n-----END RSA {marker}"


# Each takes the secret part, and gives text that holds it as a credential.
IN_TEXT = {
    "openai": lambda key: "sk" + f"-proj-{key}",
    "stripe": lambda key: "sk" + f"_live_{key}",
    "hugging face": lambda key: "hf" + f"_{key}",
    "github": lambda key: "gh" + f"p_{key}",
    "jwt": lambda key: f"eyJ{'a' * 12}.eyJ{'b' * 12}.{key}",
    "pem": pem,
    "bearer": lambda key: f"Authorization: Bearer {key}",
    "connection string": lambda key: f"Server=db;User Id=me;Password={key};",
    "url": lambda key: f"postgres://me:{key}@db/shop",
    "query": lambda key: f"https://shop.test/a?x=1&api_key={key}&y=2",
    "assignment": lambda key: f"DB_PASSWORD={key}",
    "json": lambda key: json.dumps({"github_token": key}),
    "json in json": lambda key: json.dumps(json.dumps({"passphrase": key})),
    "repr": lambda key: f"Client(api_key={key!r})",
}
IN_DATA = {
    "nested": lambda key: {"model": "Civic", "auth": {"password": key}},
    "token": lambda key: {"github_token": key},
    "camel case": lambda key: {"clientSecret": key},
    "list": lambda key: {"api_keys": [key]},
    "mapping": lambda key: {"api_keys": {"openai": key}},
    "passphrase": lambda key: {"passphrase": key},
}


@seeded
@given(
    st.integers(),
    st.sampled_from([*IN_TEXT.values(), *IN_DATA.values()]),
    st.sampled_from(Place),
    *[st.sampled_from(["", " ", "\n", "Use it: ", "(", "退款"])] * 2,
)
def test_a_credential_is_hidden_wherever_it_stands(seed, plant, place, before, after):
    key = drawn(seed)
    planted = plant(key)
    data = [key, f"{before}{planted} {after}" if isinstance(planted, str) else planted]
    cleaned = Scrubber().clean(data, place)
    assert key[:12] not in json.dumps(cleaned[1])
    assert Scrubber().clean(cleaned[1], place) == cleaned[1]


def test_keys_of_a_fixed_length_and_weak_passwords_in_their_places():
    aws = "AK" + "IA" + drawn(1, 16, string.ascii_uppercase)
    assert Scrubber().clean(f"id {aws}.") == "id REDACTED."
    for line_break in ("", "\n"):
        assert Scrubber().clean(pem(drawn(1, 3000)).replace("\n", line_break)) == "REDACTED"
    assert Scrubber().clean("Server=db;Password=swordfish;") == "Server=db;Password=REDACTED;"
    assert Scrubber().clean({"password": 1234}, Place.REQUEST) == {"password": "REDACTED"}


_PARTS = [drawn(0), drawn(0)[:9], "?api_key=", "&token=", '"secret": "', '"', " ", "://me:", "@", "sk-", "é"]


@seeded
@given(st.lists(st.sampled_from(_PARTS), max_size=8).map("".join), st.sampled_from([0, 100]))
def test_a_known_value_never_survives(text, others):
    scrubber = Scrubber()
    for value in [drawn(0), *(f"{number} ünlike/any öther" for number in range(others))]:
        scrubber.learn(value)
    assert drawn(0) not in scrubber.clean(text)


@pytest.mark.parametrize("plant", [*IN_TEXT.values(), *IN_DATA.values()], ids=[*IN_TEXT, *IN_DATA])
def test_the_quick_test_passes_over_no_credential(plant):
    key = drawn(1)
    assert key not in json.dumps(Scrubber().clean_if_needed({"answer": plant(key)}))


@pytest.mark.parametrize("value", ["Zürich-4711-Bern", 'Ab1"cd\\efG2h', "Tab\t4711<Bern>"])
@pytest.mark.parametrize("spell", [str, json.dumps, quote])
def test_the_quick_test_passes_over_no_spelling_of_a_known_value(value, spell):
    scrubber = Scrubber()
    scrubber.learn(value)
    assert scrubber.clean_if_needed([spell(value)])[0].strip('"') == "REDACTED"


WORDS = st.sampled_from(
    ["task", "sk", "risk", "key", "token", "desk", "q3", "2024", "learn", "asia", "hf", "v2"]
)
IDENTIFIERS = st.one_of(
    st.uuids().map(str),
    st.lists(WORDS, min_size=1, max_size=9).map("-".join).filter(lambda slug: not slug.startswith("sk-")),
    st.lists(WORDS, min_size=2, max_size=5).map("/".join),
    st.integers(0, 10**9).map("PLATFORM-{}".format),
)
OPAQUE = st.integers().map(drawn) | st.integers().map(lambda seed: f"org-{drawn(seed, 24)}")
DATA_FIELDS = st.sampled_from(
    [
        "id",
        "org_id",
        "organization_id",
        "tenant",
        "cursor",
        "page_token",
        "nextPageToken",
        "object_key",
        "sort_key",
    ]
)


@seeded
@given(
    st.tuples(DATA_FIELDS, IDENTIFIERS | OPAQUE) | st.tuples(st.just("key"), IDENTIFIERS),
    st.sampled_from(Place),
)
def test_ordinary_identifiers_come_through_whole(field, place):
    name, value = field
    data = [{name: value}, f"/items?{name}={quote(value)}", json.dumps({name: value}), f"{name}: {value}."]
    assert Scrubber().clean(data, place) == data


@pytest.mark.parametrize(
    "text",
    [
        "Reset your password: click the link. The bearer of this letter has a secret: none.",
        "password = getpass()\napi_key = os.environ['API_KEY']\nself.password = settings.dbPassword",
        "Password=${DB_PASS};",
        '{"password": {"type": "string"}, "max_tokens": 1000000, "pass": "yes"}',
    ],
)
def test_talk_of_credentials_is_left_alone(text):
    assert Scrubber().clean(text) == text


def test_an_image_is_not_searched():
    blob = base64.b64encode(random.Random(0).randbytes(3000)).decode()
    planted = f"{blob}/AK" + f"IA{'A' * 16}/{blob}"
    data = [planted, f"data:image/png;base64,{planted[3900:4200]}"]
    assert Scrubber(redact=[r"\d{2}[a-z]"]).clean(data) == data


@pytest.mark.parametrize(
    "unit",
    [
        "sk-",
        "eyJ",
        "a",
        "key=",
        "?key",
        "://a:",
        "password=",
        "bearer ",
        "bearer .",
        'token:"',
        "; ",
        pem("")[:31],
    ],
)
def test_time_grows_with_the_text(unit):
    """Quadratic time on this much text would take minutes, so the limit is not a close one."""
    text = "api_key @ " + (unit + " ") * (100_000 // len(unit)) + unit * (200_000 // len(unit))
    started = time.process_time()
    Scrubber().clean(text)
    assert time.process_time() - started < 10


def test_many_values_that_end_alike_are_all_found():
    values = [f"Ab{number:08}cdef" for number in range(5000)]
    cleaned = Scrubber().clean(" ".join([*values, *(f"password={each}" for each in values)]))
    assert set(cleaned.split()) == {"REDACTED", "password=REDACTED"}


def test_a_weak_passwords_fingerprint_is_salted_and_slow(suite, service):
    service.answer = lambda asked: {"say": "hello"}
    tags = []
    for _ in range(2):
        (suite.project.root / "cassettes/suite/hello.json").unlink(missing_ok=True)
        suite.record(lambda text: httpx.post(service.url, json={"password": "letmein"}).json()["say"])
        tags.append(suite.calls()[0]["request"]["body"]["password"].split("-")[1])
    salt = tags[0][:8].encode()
    assert tags[0] != tags[1]
    assert (
        tags[0][8:] == hashlib.scrypt(b"letmein", salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=4).hex()
    )


def test_redact_and_keep(suite, service):
    token = drawn(2)

    def agent(ssn):
        sent = {"SSN": ssn, "note": "card 4111111111111111", "share_token": token}
        return lambda text: f"{text} {httpx.post(service.url, json=sent).json()['sent']}"

    suite.configure(redact=["ssn", r"\b\d{16}\b"], keep=["share_token"])
    suite.round_trip(agent("078-05-1120"))
    assert [each in suite.stored() for each in ("078-05", "41111111", token)] == [False, False, True]
    assert suite.score(agent("078-05-1121"))["verdict"] == "invalid"


AGENT = """
import json, os, httpx
PLANTED = json.loads(os.environ["PLANTED"])
os.environ["LATE_API_KEY"] = PLANTED["late"]

def run(text):
    url = os.environ["SHOP_URL"]
    said = " ".join([*PLANTED["texts"], *map(os.getenv, PLANTED["variables"]), PLANTED["late"]])
    headers = {"X-Api-Key": PLANTED["header"]}
    reply = httpx.post(url, json=[said, PLANTED["data"]], headers=headers).json()
    message = {"role": "user", "content": said + " " + PLANTED["header"] + " " + reply["access_token"]}
    answer = httpx.post(url + "/v1/chat/completions", json={"model": "m", "messages": [message]}).json()
    said = answer["choices"][0]["message"]["content"] + " " + said
    if os.environ.get("BROKEN"):
        raise RuntimeError(said)
    if os.environ.get("MISS"):
        httpx.post(url + "/other/" + PLANTED["header"], json=said)
    return {"answer": text + " " + said, "route": said}
"""


def test_no_output_holds_a_credential(project, service):
    keys = iter(map(drawn, range(100, 200)))
    used = []

    def key():
        used.append(next(keys))
        return used[-1]

    variables = {name: f"{key()}_*<&" for name in ("OPENAI_API_KEY", "OPENAI_API_KEY_2", "DB_PASS")}
    planted = {
        "texts": [plant(key()) for plant in IN_TEXT.values()],
        "data": [plant(key()) for plant in IN_DATA.values()],
        "variables": [*variables],
        "late": key(),
        "header": key(),
    }
    issued = key()
    service.answer = lambda asked: {"access_token": issued} if asked.path == "/" else by_default(asked)
    project.env |= {**variables, "PLANTED": json.dumps(planted), "SHOP_URL": service.url}
    project.write("agent.py", AGENT)
    project.write("evalkit.toml", '[suites.suite]\ntarget = "agent:run"\n')
    expected = {"answer": "hello", "route": "billing"}
    project.goldset(
        "suite", [{"id": each, "input": each, "expected": expected} for each in ("hello", "other")]
    )

    def files(name):
        kinds = {
            "--junit": "xml",
            "--markdown": "md",
            "--html": "html",
            "--save": "run",
            "--save-outputs": "out",
        }
        return [word for flag, ending in kinds.items() for word in (flag, f"{name}.{ending}")]

    runs = [
        project.run("record"),
        project.run("accept", code=0),
        project.run("score", *files("same"), code=0),
        project.run("score", *files("broken"), BROKEN="1", GITHUB_STEP_SUMMARY="summary.md", code=1),
        project.run("score", "--json", BROKEN="1", code=1),
        project.run("score", *files("missed"), MISS="1", code=2),
        project.run("show", "suite", "hello"),
        project.run("export", "suite", code=0),
        project.run("report"),
        project.run("stress", "suite"),
    ]
    project.env["BROKEN"] = "1"
    runs.append(project.pytest())
    assert "RuntimeError" in runs[-1].text
    outputs = {name: data.decode(errors="replace") for name, data in project.files().items()}
    outputs |= {f"run {number}": run.text for number, run in enumerate(runs)}
    assert [
        (name, at) for name, text in outputs.items() for at, each in enumerate(used) if each[:8] in text
    ] == []
    assert all(
        "REDACTED" in outputs[name] for name in ("reports/baselines/suite.jsonl", "broken.xml", "run 4")
    )
    ElementTree.fromstring(outputs["broken.xml"])
