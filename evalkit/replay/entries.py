"""What a call leaves behind: a recording in the cassette, and a Call in the trace."""

from evalkit.replay.claims import Slot
from evalkit.replay.exchange import Request, Response
from evalkit.replay.recording import Recording
from evalkit.replay.replies import Reply, read_reply
from evalkit.trace import Call, Source


def recording_of(request: Request, response: Response) -> Recording:
    reply = _reply(request, response)
    return Recording(
        request,
        response,
        model=reply.model or request.model,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
    )


def call_of(slot: Slot, source: Source, node: str | None, judge: bool) -> Call:
    request, recording = slot.request, slot.recording
    call = Call(request.kind, source, node, judge, request.model)
    call.request = request.body if call.kind != "http" else f"{request.method} {request.path}"
    call.request_digest = slot.key
    if recording is not None and source != "failed":
        reply = _reply(request, recording.response)
        call.model, call.latency = recording.model, recording.latency
        call.input_tokens, call.output_tokens = recording.input_tokens, recording.output_tokens
        call.reply, call.tool_calls = reply.text, reply.other_calls + reply.tool_calls
        call.reply_digest = recording.response.digest()
    return call


def _reply(request: Request, response: Response) -> Reply:
    """A tool's answer may hold a "model" or a "content" that means something else."""
    return Reply() if request.kind == "http" and request.model is None else read_reply(response)
