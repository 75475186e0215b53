"""The platform of app.ts, in Python. docs/guides/platform.md runs it."""

import json
import os
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import uuid4

import uvicorn
from mcpkeep_client import AuthenticatedClient, models
from mcpkeep_client.api.access import create_page_link
from mcpkeep_client.api.agents import reconcile
from mcpkeep_client.api.history import list_notices
from mcpkeep_client.api.tenants import add_tenant, configure_tenant
from mcpkeep_client.api.tools import call_tool, get_toolset
from mcpkeep_client.api.webhooks import create_webhook
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Route

T = TypeVar("T")
MCPKEEP_URL, SERVER_URL = os.environ["MCPKEEP_URL"], os.environ["SERVER_URL"]
PORT = int(os.environ.get("PORT", "8000"))
AGENT = "default"
HOME = f"""<form method="post" action="/signup"><button>Sign up</button></form>
<form method="post" action="/turn"><input name="tool" aria-label="Tool" value="demo_echo">
<input name="arguments" aria-label="Arguments" value='{{"text": "hello"}}'><button>Run a turn</button></form>
<a href="{MCPKEEP_URL}/connect">Connect</a>"""


@dataclass
class User:
    id: str
    last_notice: int = 0
    news: list[str] = field(default_factory=list)


client = AuthenticatedClient(MCPKEEP_URL, os.environ["MCPKEEP_KEY"])
# By session cookie. This stands for your own database and login.
users: dict[str, User] = {}


def ok(reply: T | models.Failure | None) -> T:
    if reply is None or isinstance(reply, models.Failure):
        raise HTTPException(500, str(reply))
    return reply


def user_of(request: Request) -> User:
    if user := users.get(request.cookies.get("session", "")):
        return user
    raise HTTPException(401, "Sign up first.")


async def sign_up(_: Request) -> Response:
    user, session = User(str(uuid4())), str(uuid4())
    ok(await add_tenant.asyncio(client=client, body=models.NewTenant(name=user.id)))
    settings = models.TenantPatch(policy=models.PolicyPatch(allow_urls=[SERVER_URL]))
    ok(await configure_tenant.asyncio(user.id, client=client, body=settings))
    users[session] = user
    response = RedirectResponse("/", 303)
    response.set_cookie("session", session, httponly=True)
    return response


async def log_in(request: Request) -> Response:
    """mcpkeep sends a browser here to learn whose it is."""
    nonce, sign_in = (
        request.query_params.get("nonce"),
        request.query_params.get("sign_in"),
    )
    body = models.PageLinkRequest(nonce=nonce, sign_in=sign_in, console=not sign_in)
    tenant = user_of(request).id
    link = ok(
        await create_page_link.asyncio(client=client, body=body, mcpkeep_tenant=tenant)
    )
    return RedirectResponse(link.url, 303)


async def turn(request: Request) -> Response:
    """The form stands for a model: it names the tool to call."""
    user, form = user_of(request), await request.form()
    servers = models.DesiredSetServers()
    servers["demo"] = models.Spec(url=SERVER_URL)
    wanted = models.DesiredSet(servers=servers)
    ok(
        await reconcile.asyncio(
            AGENT, client=client, body=wanted, wait=30, mcpkeep_tenant=user.id
        )
    )
    page = ok(
        await list_notices.asyncio(
            AGENT, client=client, after=user.last_notice, mcpkeep_tenant=user.id
        )
    )
    user.last_notice = page.next_
    toolset = ok(
        await get_toolset.asyncio(AGENT, client=client, mcpkeep_tenant=user.id)
    )
    call = models.Call.from_dict(
        {"arguments": json.loads(str(form["arguments"]) or "{}")}
    )
    reply = await call_tool.asyncio(
        AGENT, str(form["tool"]), client=client, body=call, mcpkeep_tenant=user.id
    )
    news, user.news = user.news, []
    lines = [
        *(f"webhook: {kind}" for kind in news),
        *(f"notice: {notice.text}" for notice in page.notices),
        f"tools: {' '.join(tool.name for tool in toolset.tools)}",
        f"failed: {reply.error.message}"
        if isinstance(reply, models.Failure)
        else f"result: {json.dumps(ok(reply).to_dict()['content'])}",
    ]
    return PlainTextResponse("\n".join(lines))


async def receive(request: Request) -> Response:
    verified = verifier.verify(await request.body(), dict(request.headers))
    event = models.Event.from_dict(verified["data"])
    for user in users.values():
        if user.id == event.tenant:
            user.news.append(event.kind)
    print(f"webhook: {event.kind}", flush=True)
    return Response(status_code=204)


origin = f"http://127.0.0.1:{PORT}"
# A real platform does this once, and keeps the secret.
webhook = models.WebhookRequest(url=f"{origin}/webhook")
verifier = Webhook(ok(create_webhook.sync(client=client, body=webhook)).secret)

routes = [
    Route("/", lambda _: HTMLResponse(HOME)),
    Route("/signup", sign_up, methods=["POST"]),
    Route("/mcp-login", log_in),
    Route("/turn", turn, methods=["POST"]),
    Route("/webhook", receive, methods=["POST"]),
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=PORT)
