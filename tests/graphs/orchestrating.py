"""The orchestrator with scripted models, and waits that take no time."""

import json
from queue import SimpleQueue

from evalkit import MockChatModel
from evalkit.graph import MemoryCheckpoints
from graphs.orchestrator import build
from graphs.orchestrator.gateway import Gateway
from graphs.orchestrator.registry import AGENTS

REPLIES = {
    "data": '{"metric": "revenue", "months": ["Mar"]}',
    "analysis": '{"metric": "revenue"}',
    "chart": '{"metric": "churn", "kind": "bar"}',
    "writer": '{"subject": "Revenue", "body": "It grew."}',
}


def plan(**subtasks):
    return json.dumps(subtasks)


class Team:
    """A script for each agent, since agents that run side by side ask in no fixed order."""

    name = "team"

    def __init__(self, plans, **scripts):
        scripts = {name: [reply] * 50 for name, reply in REPLIES.items()} | scripts | {"plan": plans}
        self.models = {name: MockChatModel(replies=script) for name, script in scripts.items()}

    def complete(self, messages, **options):
        system = messages[0]["content"]
        name = next((agent.name for agent in AGENTS if agent.prompt.system == system), "plan")
        return self.models[name].complete(messages, **options)

    def shown_to(self, name):
        return [[message["content"] for message in body["messages"]] for body in self.models[name].requests]


class Orchestra:
    def __init__(self, *providers, limits=None, **options):
        self.waits, self._people, self._store = [], SimpleQueue(), MemoryCheckpoints()
        self.gateway = Gateway(providers, sleep=self.waits.append)
        self.graph = build(self.gateway, self._people, limits, **options)

    def run(self, request="Do it", user="ana", thread=None):
        state = {"input": request, "user": user, "conversation": thread or ""}
        return self.graph.run(state, thread=thread, checkpoints=self._store)

    def ask(self, *arguments, **options):
        return self.run(*arguments, **options).state

    def tickets(self):
        return [self._people.get() for _ in range(self._people.qsize())]
