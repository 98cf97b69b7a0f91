"""What a study adds to Pearmut's site: our style and script, and a port of its own."""

import socket
import zlib
from importlib.resources import files

from onmt_npmi.errors import UserError

PEARMUT_PORT = 8001  # Pearmut's default

_PORTS = range(PEARMUT_PORT + 1, 9000)
_MARKER = "<!-- onmt-npmi: edit only the text before this -->"


def with_rating_page(html: str) -> str:
    """`html` with today's style and script after it, in place of earlier ones. Pearmut runs what it shows."""
    house, style, script = (
        (files("onmt_npmi") / name).read_text(encoding="utf-8")
        for name in ("house_style.css", "human_eval/rating_page.css", "human_eval/rating_page.js")
    )
    return f"{html.partition(_MARKER)[0]}{_MARKER}<style>{house}{style}</style><script>{script}</script>"


def choose_port(campaign_id: str, wanted: int | None = None) -> int:
    """A free port. The search starts from the study's id, so that studies not yet running differ too."""
    if wanted is not None:
        if not 0 < wanted < 2**16:
            raise UserError(f"--port must be between 1 and 65535, not {wanted}")
        if not _is_free(wanted):
            raise UserError(f"port {wanted} is not free; choose another, or leave --port out")
        return wanted
    start = zlib.crc32(campaign_id.encode()) % len(_PORTS)
    return next(filter(_is_free, [*_PORTS[start:], *_PORTS[:start]]), _PORTS[start])


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
