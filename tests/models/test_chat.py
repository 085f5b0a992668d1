"""The models, used alone."""

import asyncio

import pydantic
import pytest

from evalkit import CassetteMiss, MockChatModel, ModelError, OpenAIChatModel, OpenAIEmbeddings
from tests.agents import ASKING, recorded, routed


def test_scripted_replies_come_in_order_and_run_out():
    model = MockChatModel(replies=["one", ModelError("down"), "two"])
    assert model.complete("a").text == "one"
    with pytest.raises(ModelError):
        model.complete("b")
    assert asyncio.run(model.acomplete("c", temperature=0)).text == "two"
    assert model.requests[2] == {
        "model": "mock",
        "messages": [{"role": "user", "content": "c"}],
        "temperature": 0,
    }
    with pytest.raises(CassetteMiss):
        model.complete("d")


def test_a_cassette_replays_alone_and_matches_the_whole_request(project, model):
    recorded(project, ASKING, [routed("hello")])
    mock = MockChatModel(project.root / "cassettes/routing/hello.json")
    prompt = model.requests[0]["messages"]
    with pytest.raises(CassetteMiss, match="differs in temperature"):
        mock.complete(prompt, temperature=1)
    reply = mock.complete(prompt)
    assert (reply.text, reply.input_tokens, reply.model) == ("hello", 10, "fake-model")
    with pytest.raises(CassetteMiss, match="used up"):
        mock.complete(prompt)


def test_the_live_client_sends_tools_and_a_schema(model):
    class Route(pydantic.BaseModel):
        name: str

    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"q": "退款"}'}}
    model.reply = lambda body: {"content": None, "tool_calls": [call]}
    chat = OpenAIChatModel("fake-model", base_url=model.url)
    reply = chat.complete("hi", tools=[{"name": "find"}], schema=Route, top_k=3)
    assert (reply.text, reply.tool_calls[0].name, reply.tool_calls[0].arguments) == (
        "",
        "find",
        {"q": "退款"},
    )
    sent = model.requests[0]
    assert sent["tools"] == [{"type": "function", "function": {"name": "find"}}]
    assert (sent["response_format"]["json_schema"]["schema"], sent["top_k"]) == (Route.model_json_schema(), 3)


def test_the_live_client_retries_and_then_raises(model):
    model.reply = lambda body: (429, {"retry-after": "0"}, {"error": {"message": "slow down"}})
    with pytest.raises(ModelError, match="slow down") as raised:
        OpenAIChatModel("fake-model", base_url=model.url, retries=2).complete("hi")
    assert (raised.value.status, raised.value.retry_after, len(model.requests)) == (429, 0, 3)


def test_embeddings_keep_their_order_over_several_requests(model):
    vectors = OpenAIEmbeddings("fake-model", base_url=model.url).embed(["x" * size for size in range(1, 101)])
    assert [vector[0] for vector in vectors] == list(range(1, 101))
