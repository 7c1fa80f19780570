"""A real MCP server: over stdio, or over HTTP on the inherited socket that `--fd N` names."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server import MCPServer

server = MCPServer("fixture")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def flood() -> str:
    return "line\n" * 100_000


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if "--fd" in sys.argv:
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[-1]))])
    else:
        server.run()
