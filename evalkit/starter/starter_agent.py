"""Sends a customer's message to a team. It is ordinary OpenAI SDK code, which knows nothing of evalkit."""

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam

# The cassettes were recorded from this small open model. Name your own, then run `evalkit record`.
MODEL = "smollm2-1.7b-instruct"
TEAMS = ("billing", "technical", "sales")
PROMPT: list[ChatCompletionMessageParam] = [
    {"role": "system", "content": "Name the team for the message, in one word: billing, technical or sales."},
    {"role": "user", "content": "Sync has stopped working"},
    {"role": "assistant", "content": "technical"},
    {"role": "user", "content": "We are thinking of buying your product"},
    {"role": "assistant", "content": "sales"},
    {"role": "user", "content": "My receipt has the wrong amount"},
    {"role": "assistant", "content": "billing"},
    {"role": "user", "content": "The search button does nothing"},
    {"role": "assistant", "content": "technical"},
    {"role": "user", "content": "Do you have an offer for schools?"},
    {"role": "assistant", "content": "sales"},
]

client = OpenAI()


def route(message: str) -> str:
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[*PROMPT, {"role": "user", "content": message}],
        temperature=0,
        max_tokens=4,
    )
    text = (reply.choices[0].message.content or "").lower()
    return next((team for team in TEAMS if team in text), "unknown")
