"""A server of both eras, on the official SDK, with what the conformance scenarios call for.

With a port as its argument it serves Streamable HTTP; with none, stdio.
"""

import sys
import warnings

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

warnings.simplefilter("ignore")


def text(words):
    return {"type": "text", "text": words}


def form(**fields):
    return {"type": "object", "properties": fields}


IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
EMBEDDED = {"type": "resource", "resource": {"uri": "test://embedded-resource", "mimeType": "text/plain", "text": "Hi"}}
STRING = {"type": "string"}
CONTENT = {
    "test_simple_text": [text("Hello")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}],
    "test_embedded_resource": [EMBEDDED],
    "test_multiple_content_types": [text("Hello"), IMAGE, EMBEDDED],
    "test_header_parameter": [text("Hello")],
    "test_logging_tool": [text("Hello")],
}
TITLED = [{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]
FORMS = {
    "test_elicitation": form(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": form(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": form(
        untitledSingle={"type": "string", "enum": ["option1", "option2"]},
        titledSingle={"type": "string", "oneOf": TITLED},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": {"type": "string", "enum": ["option1", "option2"]}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
}
MESSAGES = [{"role": "user", "content": text("A question")}]
ELICIT = {"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": form(name=STRING)}}
SAMPLE = {"method": "sampling/createMessage", "params": {"messages": MESSAGES, "maxTokens": 100}}
ROOTS = {"method": "roots/list", "params": {}}
# What each tool asks for, round by round.
ROUNDS = {
    "test_input_required_result_elicitation": [{"user_name": ELICIT}],
    "test_input_required_result_sampling": [{"capital_question": SAMPLE}],
    "test_input_required_result_capabilities": [{"capital_question": SAMPLE}],
    "test_input_required_result_list_roots": [{"client_roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": ELICIT}],
    "test_input_required_result_tampered_state": [{"confirm": ELICIT}],
    "test_input_required_result_multiple_inputs": [{"user_name": ELICIT, "greeting": SAMPLE, "client_roots": ROOTS}],
    "test_input_required_result_multi_round": [{"step1": ELICIT}, {"step2": ELICIT}],
    "test_streaming_elicitation": [{"user_name": ELICIT}],
}
OTHERS = ["test_error_handling", "test_tool_with_logging", "test_tool_with_progress", "test_sampling"]
OTHERS += ["test_missing_capability"]
PROMPTS = {
    "test_simple_prompt": lambda _: [text("Hello")],
    "test_prompt_with_arguments": lambda args: [text(str(args))],
    "test_prompt_with_embedded_resource": lambda _: [EMBEDDED],
    "test_prompt_with_image": lambda _: [IMAGE, text("Look")],
    "test_input_required_result_prompt": lambda _: [text("Hello")],
}


def next_round(rounds, params):
    states = [f"round-{number}" for number in range(len(rounds))]
    if params.request_state not in [None, *states]:
        raise MCPError(-32602, "This is not a state that the server gave.")
    number = states.index(params.request_state or states[0])
    number += set(rounds[number]) <= set(params.input_responses or {})
    if number == len(rounds):
        return None
    return types.InputRequiredResult.model_validate({"inputRequests": rounds[number], "requestState": states[number]})


async def list_tools(ctx, params):
    schemas = {"test_header_parameter": form(region={"type": "string", "x-mcp-header": "Region"})}
    names = [*CONTENT, *FORMS, *ROUNDS, *OTHERS]
    tools = [{"name": name, "description": name, "inputSchema": schemas.get(name, form())} for name in names]
    return types.ListToolsResult.model_validate({"tools": tools})


async def call_tool(ctx, params):
    name, about = params.name, {"related_request_id": ctx.request_id}
    if name in ROUNDS and (more := next_round(ROUNDS[name], params)):
        return more
    if name in FORMS:
        await ctx.session.elicit_form("Fill this in.", FORMS[name], **about)
    elif name == "test_sampling":
        await ctx.session.create_message([types.SamplingMessage.model_validate(MESSAGES[0])], max_tokens=100, **about)
    elif name == "test_missing_capability":
        raise MCPError(-32021, "This needs sampling.", {"requiredCapabilities": {"sampling": {}}})
    for step in [0, 50, 100]:
        if name == "test_tool_with_logging":
            await ctx.session.send_log_message("info", f"At {step}%", **about)
        elif name == "test_tool_with_progress":
            await ctx.session.report_progress(step, 100)
            await anyio.sleep(0.05)
    content = CONTENT.get(name, [text("state-ok")])
    return types.CallToolResult.model_validate({"content": content, "isError": name == "test_error_handling"})


async def read_resource(ctx, params):
    uri = str(params.uri)
    if "nonexistent" in uri:
        raise MCPError(-32602, "Resource not found", {"uri": uri})
    body = (
        {"mimeType": "image/png", "blob": IMAGE["data"]} if "binary" in uri else {"mimeType": "text/plain", "text": uri}
    )
    return types.ReadResourceResult.model_validate({"contents": [{"uri": uri, **body}]})


async def get_prompt(ctx, params):
    if "input_required" in params.name and (more := next_round([{"user_context": ELICIT}], params)):
        return more
    messages = [{"role": "user", "content": block} for block in PROMPTS[params.name](params.arguments)]
    return types.GetPromptResult.model_validate({"messages": messages})


def always(kind, **result):
    async def handle(ctx, params):
        return kind.model_validate(result)

    return handle


server = Server(
    "fixture",
    version="1",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_read_resource=read_resource,
    on_get_prompt=get_prompt,
    on_list_prompts=always(types.ListPromptsResult, prompts=[{"name": name, "description": name} for name in PROMPTS]),
    on_list_resources=always(types.ListResourcesResult, resources=[{"uri": "test://static-text", "name": "Text"}]),
    on_list_resource_templates=always(types.ListResourceTemplatesResult, resourceTemplates=[]),
    on_completion=always(types.CompleteResult, completion={"values": ["paris"]}),
    on_subscribe_resource=always(types.EmptyResult),
    on_unsubscribe_resource=always(types.EmptyResult),
    on_set_logging_level=always(types.EmptyResult),
)


async def over_stdio():
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="error")
    else:
        anyio.run(over_stdio)
