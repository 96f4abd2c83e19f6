"""`routines web`."""

import gc
import ipaddress
import socket

import click

from routines.cli.context import Context
from routines.dev.stack import web_is_installed
from routines.errors import InvalidInput

DEFAULT_PORT = 8000


@click.command(
    epilog="\b\nExamples:\n  routines -A shop web\n  ROUTINES_WEB_TOKEN=... routines web --port 9000"
)
@click.option("--host", default="127.0.0.1", show_default=True, metavar="H", help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="P",
    help=f"The default is {DEFAULT_PORT}, or any free port if that one is taken.",
)
@click.pass_obj
def web(context: Context, host: str, port: int | None) -> None:
    """Serve the dashboard, the HTTP API and Prometheus metrics."""
    if not web_is_installed():
        raise InvalidInput("web: it needs an extra; run pip install 'celery-routines[web]'")
    import uvicorn

    from routines.web import create_app
    from routines.web.tokens import new_token

    made_token = None if context.rt.settings.web_token else new_token()
    app = create_app(context.rt, token=made_token)
    app.openapi()  # Builds every route now, rather than during the first request.
    gc.freeze()  # A full collection of all that was imported would stall a request.
    with _listen(host.strip(), port) as listener:
        address, port = listener.getsockname()[:2]
        ip = ipaddress.ip_address(address)
        shown = "localhost" if ip.is_unspecified else f"[{ip}]" if ip.version == 6 else ip
        sign_in = f"?token={made_token}" if made_token else " (sign in with ROUTINES_WEB_TOKEN)"
        click.echo(f"Dashboard: http://{shown}:{port}/{sign_in}")
        if not ip.is_loopback:
            click.echo("Other hosts can reach this port, and it is plain HTTP: put it behind TLS.", err=True)
        # An access log would hold the sign-in link.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=3
        )
        uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int | None) -> socket.socket:
    if not host:
        raise InvalidInput("--host: must not be empty; 0.0.0.0 means every address")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, candidate), family=family)
        except (OSError, TypeError) as error:
            problem = str(getattr(error, "strerror", error)).partition(" (")[0]
        else:
            # Connections inherit this. Without it, each answer's body waits 40 ms for its headers' ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InvalidInput(f"--host, --port: cannot listen on {host!r}, port {port or DEFAULT_PORT}: {problem}")
