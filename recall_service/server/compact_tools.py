"""An MCP server whose list of tools is short, since every session pays for it, and that refuses unknown arguments."""

from typing import Any

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS, CallToolResult, InputRequiredResult, Tool

from recall_service.text import inert


class CompactServer(MCPServer):
    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        return [tool.model_copy(update={"input_schema": _compact(tool.input_schema)}) for tool in tools]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """The SDK drops an argument that it does not know, and the agent would take the reply for a filtered one."""
        tools = {tool.name: tool.input_schema["properties"] for tool in await super().list_tools()}
        if name not in tools:  # The specification makes this an error of the protocol, and the SDK one of the tool.
            raise MCPError(INVALID_PARAMS, inert(f"There is no tool {name[:40]!r}. The tools are {', '.join(tools)}."))
        if unknown := arguments.keys() - tools[name].keys():
            takes = ", ".join(tools[name]) or "none"
            raise ToolError(inert(f"`{name}` has no argument {min(unknown)[:40]!r}. It takes {takes}."))
        # Many models fill in every argument, with null or "" for those that they do not mean.
        meant = {key: value for key, value in arguments.items() if value not in (None, "")}
        return await super().call_tool(name, meant, context)


def _compact(schema: dict[str, Any]) -> dict[str, Any]:
    """Less titles, defaults and the `null` of what may be left out anyway."""
    fields = {name: field | field.get("anyOf", [{}])[0] for name, field in schema["properties"].items()}
    kept = {
        name: {key: field[key] for key in ("type", "enum", "description") if key in field}
        for name, field in fields.items()
    }
    return {key: schema[key] for key in ("type", "required") if key in schema} | {"properties": kept}
