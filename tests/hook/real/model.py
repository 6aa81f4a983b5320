"""A scripted model on loopback that speaks the Anthropic Messages, OpenAI Responses and Gemini protocols."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
FINAL_WORDS = "Script finished."
# A request with none of these is on the side, such as one for a session's title.
SHELL_TOOLS = ["Bash", "exec_command", "run_shell_command"]


@dataclass
class Call:
    """A tool call. A string as input makes it one of Codex's free-form tools."""

    tool: str
    input: Json | str


# One call, several at once, or one that depends on the conversation so far, which is given as JSON text.
Turn = Call | list[Call] | Callable[[str], Call]


def anthropic(calls: list[tuple[str, Call]]) -> list[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{calls[0][0] if calls else 'end'}", "type": "message", "role": "assistant", "usage": usage}
    blocks = [
        (
            {"type": "tool_use", "id": name, "name": call.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call.input)},
        )
        for name, call in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": FINAL_WORDS})]
    events: list[Json] = [{"type": "message_start", "message": message | {"model": "scripted", "content": []}}]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def openai(calls: list[tuple[str, Call]]) -> list[Json]:
    items: list[Json] = [
        {"type": "custom_tool_call", "call_id": name, "name": call.tool, "input": call.input}
        if isinstance(call.input, str)
        else {"type": "function_call", "call_id": name, "name": call.tool, "arguments": json.dumps(call.input)}
        for name, call in calls
    ] or [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": FINAL_WORDS}]}]
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    response = {"response": {"id": "response"}}
    return [{"type": "response.created"} | response, *done, {"type": "response.completed"} | response]


def gemini(calls: list[tuple[str, Call]]) -> list[Json]:
    parts: list[Json] = [{"functionCall": {"name": call.tool, "args": call.input}} for _, call in calls]
    content = {"role": "model", "parts": parts or [{"text": FINAL_WORDS}]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class Model(ThreadingHTTPServer):
    """Answers each request that offers a shell with the next turn of `turns`, and any other with plain words."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: list[Turn] = []
        self.requests: list[Json] = []
        self.calls = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def play(self, *turns: Turn) -> None:
        self.turns = list(turns)

    def next_turn(self, request: Json) -> list[tuple[str, Call]]:
        tools = json.dumps(request.get("tools"))
        if not any(f'"name": "{shell}"' in tools for shell in SHELL_TOOLS):
            return []
        self.requests.append(request)
        if not self.turns:
            return []
        turn = self.turns.pop(0)
        turn = turn if isinstance(turn, list) else [turn(json.dumps(request)) if callable(turn) else turn]
        self.calls += len(turn)
        return [(f"toolu_{self.calls - at}", call) for at, call in enumerate(turn)]

    def has_read(self, text: str) -> bool:
        """Whether `text` is in the conversation that the model was last sent."""
        return json.dumps(text)[1:-1] in json.dumps(self.requests[-1])


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.split("?")[0]
        protocols = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": gemini}
        protocol = next((protocol for ending, protocol in protocols.items() if path.endswith(ending)), None)
        if protocol is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(self.server.next_turn(request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
