"""Two MCP servers that act as a person. The tool whoami of each says which.

Usage: accounts.py tracker PORT
       accounts.py wiki

The tracker is FastMCP with its own OAuth server, and a page on which a person
types the name of their account. POST /test/expire ends all access tokens, and
GET /test/counts says how many refreshes and refresh tokens there are.
The wiki speaks stdio, and takes a key from WIKI_KEY.
"""

import os
import sys
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from fastmcp import FastMCP
from fastmcp.server.auth.auth import ClientRegistrationOptions, RevocationOptions
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

LOGIN_PAGE = '<form method="post"><input id="account" name="account"><button id="allow">Allow</button></form>'


class Provider(InMemoryOAuthProvider):
    """FastMCP's provider, which also remembers whose each code and token is."""

    def __init__(self, url: str) -> None:
        super().__init__(
            base_url=url,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        self.accounts: dict[str, str] = {}
        self.refreshes = 0

    async def authorize(self, client: Any, params: Any) -> str:
        return "/login?" + urlencode({"back": await super().authorize(client, params)})

    def pass_on(self, proof: str, tokens: Any) -> Any:
        self.accounts[tokens.access_token] = self.accounts[tokens.refresh_token] = self.accounts[proof]
        return tokens

    async def exchange_authorization_code(self, client: Any, authorization_code: Any) -> Any:
        tokens = await super().exchange_authorization_code(client, authorization_code)
        return self.pass_on(authorization_code.code, tokens)

    async def exchange_refresh_token(self, client: Any, refresh_token: Any, scopes: list[str]) -> Any:
        self.refreshes += 1
        return self.pass_on(refresh_token.token, await super().exchange_refresh_token(client, refresh_token, scopes))


def run_tracker(port: int) -> None:
    provider = Provider(f"http://127.0.0.1:{port}")
    server = FastMCP("tracker", auth=provider)

    @server.tool
    def whoami() -> str:
        return "tracker account " + provider.accounts[get_access_token().token]

    @server.custom_route("/login", methods=["GET", "POST"])
    async def login(request: Request) -> Response:
        if request.method == "GET":
            return HTMLResponse(LOGIN_PAGE)
        back = request.query_params["back"]
        provider.accounts[parse_qs(urlsplit(back).query)["code"][0]] = str((await request.form())["account"])
        return RedirectResponse(back, status_code=303)

    @server.custom_route("/test/expire", methods=["POST"])
    async def expire(_: Request) -> Response:
        provider.access_tokens.clear()
        return Response()

    @server.custom_route("/test/counts", methods=["GET"])
    async def counts(_: Request) -> Response:
        return PlainTextResponse(f"{provider.refreshes} refreshes, {len(provider.refresh_tokens)} refresh tokens")

    server.run(transport="streamable-http", host="127.0.0.1", port=port, show_banner=False)


def run_wiki() -> None:
    server = FastMCP("wiki")

    @server.tool
    def whoami() -> str:
        return "wiki account " + os.environ["WIKI_KEY"].removeprefix("key-of-")

    server.run(show_banner=False)


if sys.argv[1] == "tracker":
    run_tracker(int(sys.argv[2]))
else:
    run_wiki()
