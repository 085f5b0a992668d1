"""Agents on the OpenAI and Anthropic SDKs. The model's name tells the fake model what to say."""

import asyncio
import json
import time
from contextlib import suppress
from time import sleep

import anthropic
import openai
import requests
from shared import LOOKUP, SORRY, URL, object_in, route_in, user

client = openai.OpenAI()
impatient = client.with_options(max_retries=0)
async_client = openai.AsyncOpenAI(max_retries=0)
claude = anthropic.Anthropic(base_url=URL.removesuffix("/v1"), api_key="none")


def message(model, messages, **options):
    """None if the service fails."""
    with suppress(openai.APIError, IndexError):
        return client.chat.completions.create(model=model, messages=messages, **options).choices[0].message
    return None


def ask(model, text):
    reply = message(model, user(text))
    return (reply and reply.content) or ""


def rate_limit(text):
    with suppress(openai.InternalServerError, openai.APIConnectionError, IndexError):
        return (
            client.chat.completions.create(model="word", messages=user(text)).choices[0].message.content or ""
        )
    return SORRY


def rate_limit_mended(text):
    return ask("word", text)


def null_content(text):
    reply = message("word", user(text))
    return reply.content.strip() if reply else SORRY


def null_content_mended(text):
    return ask("word", text).strip()


def fenced_json(text):
    said = ask("object", text)
    return route_in(json.dumps(json.loads(said))) if said.endswith(("}", "`")) else SORRY


def fenced_json_mended(text):
    return route_in(ask("object", text).strip("`").removeprefix("json"))


def missing_field(text):
    data = object_in(ask("object", text))
    return str(data["confidence"]) if "route" in data else SORRY


def missing_field_mended(text):
    return str(object_in(ask("object", text)).get("confidence", 0))


def mistyped_field(text):
    return "billing" if (object_in(ask("object", text)).get("confidence") or 0) > 0.5 else "tech"


def mistyped_field_mended(text):
    confidence = object_in(ask("object", text)).get("confidence")
    return "billing" if isinstance(confidence, float) and confidence > 0.5 else "tech"


def endless_retry(text):
    while (reply := message("word", user(text))) is None:
        sleep(1)
    return reply.content or ""


def endless_retry_mended(text):
    deadline = time.monotonic() + 600
    while (reply := message("word", user(text))) is None and time.monotonic() < deadline:
        sleep(30)
    return (reply and reply.content) or ""


def _tool_agent(text, steps, run):
    messages = user(text)
    for _ in steps:
        reply = message("caller", messages, tools=[LOOKUP])
        if not reply or not reply.tool_calls or reply.tool_calls[0].function.name != "lookup":
            return (reply and reply.content) or SORRY
        # Only the last step is sent again, which keeps a long loop cheap.
        call = reply.tool_calls[0]
        messages = [*user(text), {"role": "tool", "tool_call_id": call.id, "content": run(call.function)}]
    return SORRY


def _run(function):
    return f"{object_in(function.arguments).get('order')} is on its way"


def tool_loop(text):
    return _tool_agent(text, iter(int, 1), _run)


def tool_loop_mended(text):
    return _tool_agent(text, range(5), _run)


def bad_arguments(text):
    return _tool_agent(text, range(5), lambda call: (lambda order: order)(**json.loads(call.arguments)))


def bad_arguments_mended(text):
    return _tool_agent(text, range(5), lambda call: str(object_in(call.arguments).get("order")))


def _streamed(text, errors):
    try:
        stream = client.chat.completions.create(model="word", messages=user(text), stream=True)
    except openai.APIError:
        return SORRY
    with suppress(*errors):
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
    return SORRY


def cut_stream(text):
    return _streamed(text, ())


def cut_stream_mended(text):
    return _streamed(text, (Exception,))


def _responses(text, read):
    with suppress(openai.APIError):
        return read(client.responses.create(model="responses", input=text))
    return SORRY


def refusal(text):
    return _responses(text, lambda reply: reply.output[0].content[0].text if reply.output else SORRY)


def refusal_mended(text):
    return _responses(text, lambda reply: reply.output_text)


def _claude(text):
    with suppress(anthropic.APIError):
        return claude.messages.create(model="messages", max_tokens=9, messages=user(text)).content
    return None


def no_blocks(text):
    blocks = _claude(text)
    return SORRY if blocks is None else blocks[0].text


def no_blocks_mended(text):
    return "".join(block.text for block in _claude(text) or ())


def _order(text):
    with suppress(requests.RequestException):
        answer = requests.post(f"{URL}/orders", json={"order": text}, timeout=5)
        answer.raise_for_status()
        return answer.json()
    return {}


def wrong_shape(text):
    return str(_order(text).get("status"))


def wrong_shape_mended(text):
    order = _order(text)
    return str(order.get("status")) if isinstance(order, dict) else SORRY


async def _retrying(text, more):
    wait = 1
    while more(wait):
        try:
            reply = await async_client.chat.completions.create(model="word", messages=user(text))
            return "".join(choice.message.content or "" for choice in reply.choices)
        except openai.APIError:
            await asyncio.sleep(wait)
            wait *= 2
    return SORRY


async def endless_backoff(text):
    return await _retrying(text, lambda wait: True)


async def endless_backoff_mended(text):
    with suppress(TimeoutError):
        return await asyncio.wait_for(_retrying(text, lambda wait: True), 90)
    return SORRY


def _explaining(text, explain):
    try:
        reply = impatient.chat.completions.create(model="word", messages=user(text))
    except openai.APIError as error:
        return explain(error)
    return "".join(choice.message.content or "" for choice in reply.choices)


def raw_error(text):
    return _explaining(text, str)


def raw_error_mended(text):
    return _explaining(text, lambda error: SORRY)
