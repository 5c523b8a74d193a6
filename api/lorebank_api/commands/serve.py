"""`memory-api` alone: the server."""

import errno
import gc
import signal
import socket
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from lorebank_api.logs import log_to_stderr
from lorebank_api.terminal import engine, fail, out, plain

if TYPE_CHECKING:
    from lorebank import Lorebank

_WARM_UP_SECONDS = 3  # the first recalls after a restart have the processor to themselves
_DRAIN_SECONDS = 10


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8888,
) -> None:
    """Long-term memory for AI agents. With no command, serve the HTTP API."""
    if context.invoked_subcommand:
        return
    log_to_stderr()
    # uvicorn raises the signal again once it has drained; the engine must still be closed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listen(host, port) as listener, engine(worker=True) as memory:
        import uvicorn

        from lorebank_api.app import create_app

        config = uvicorn.Config(
            create_app(memory),
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        memory.warm_up(after=_WARM_UP_SECONDS)
        gc.freeze()  # a full collection need not walk all that was imported
        _greet(memory, host, listener.getsockname()[1])
        uvicorn.Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    """Taken before the engine starts, so that a port in use is reported at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            fail(f"port {port} of {host} is in use; stop what uses it, or pass another --port")
        fail(f"cannot listen on port {port} of {host}: {error.strerror}")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _greet(memory: "Lorebank", host: str, port: int) -> None:
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    settings = memory.settings
    lines = {
        "Docs": f"{url}/docs",
        "Data": "LOREBANK_DATABASE_URL" if settings.database_url else settings.data_dir,
        "LLM": memory.health().llm or "no LLM: text is kept verbatim, and reflect quotes it",
    }
    out.print(plain(f"Lorebank is serving on {url}", "bold"))
    for label, value in lines.items():
        out.print(plain(f"  {label:<5}", "dim"), plain(value))
