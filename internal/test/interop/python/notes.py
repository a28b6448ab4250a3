"""A small MCP server that keeps notes, and believes the tenant that a call names.

Usage: notes.py LIBRARY TRANSPORT [PORT]

LIBRARY is sdk (the official SDK), sdk1 (its version 1) or fastmcp, each with its
default settings. sdk-modern is the official SDK with a middleware that refuses
initialize, so that it serves only 2026-07-28. TRANSPORT is stdio,
streamable-http or sse.
"""

import sys
from collections import defaultdict
from typing import Any

LIBRARY, TRANSPORT = sys.argv[1:3]
ADDRESS = {} if TRANSPORT == "stdio" else {"host": "127.0.0.1", "port": int(sys.argv[3])}

run_options: dict[str, Any]
if LIBRARY == "sdk":
    from mcp.server.mcpserver import Context, MCPServer

    server, run_options = MCPServer("notes"), ADDRESS
elif LIBRARY == "sdk-modern":
    from mcp import MCPError
    from mcp.server.mcpserver import Context, MCPServer
    from mcp_types import UNSUPPORTED_PROTOCOL_VERSION

    async def refuse_initialize(ctx: Any, call_next: Any) -> Any:
        if ctx.method == "initialize":
            raise MCPError(UNSUPPORTED_PROTOCOL_VERSION, "no handshake", {"supported": ["2026-07-28"]})
        return await call_next(ctx)

    server, run_options = MCPServer("notes", middleware=[refuse_initialize]), ADDRESS
elif LIBRARY == "sdk1":
    from mcp.server.fastmcp import Context, FastMCP

    server, run_options = FastMCP("notes", **ADDRESS), {}
elif LIBRARY == "fastmcp":
    from fastmcp import Context, FastMCP

    # Showing the banner would ask the internet for a newer version.
    server, run_options = FastMCP("notes"), {"show_banner": False, **ADDRESS}
else:
    sys.exit(f"unknown library {LIBRARY}")

notes: defaultdict[str, list[tuple[str | None, str]]] = defaultdict(list)


@server.tool()
def add_note(tenant: str, text: str, folder: str | None = None) -> str:
    """Keep a note, in a folder or in none."""
    notes[tenant].append((folder, text))
    return "kept"


@server.tool()
def read_notes(tenant: str, folder: str | None = None) -> str:
    """Return the notes of one folder, or all of them, with commas between."""
    return ",".join(text for place, text in notes[tenant] if folder in (None, place))


@server.tool()
async def reindex(tenant: str, steps: int, ctx: Context) -> str:
    """Report progress once for each step."""
    for step in range(1, steps + 1):
        await ctx.report_progress(step, steps, f"{tenant} {step}")
    return "done"


server.run(TRANSPORT, **run_options)
