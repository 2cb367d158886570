"""What the page may ask for. Slides and cells go by their numbers, so no request can name a file."""

import base64
import importlib.metadata
import io
import math
import secrets
from pathlib import Path
from typing import Any

import flask
from PIL import Image

from jaxkd.images.decode import Unreadable
from jaxkd.labelling.fields import PICTURE, Field, SlideField
from jaxkd.labelling.session import Session
from jaxkd.support.errors import Refusal
from jaxkd.support.files import from_disk

_LOOPBACK = ("127.0.0.1", "localhost")  # at any port, since a tunnel's end may have another
_MOST_AT_ONCE = 2000  # cells
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PAGE = Path(__file__).with_name("page")
_LEAFLET = "xstatic/pkg/leaflet/data"


def make_app(session: Session, token: str) -> flask.Flask:
    app, page = flask.Flask(__name__, static_folder=None), flask.Blueprint("page", __name__, url_prefix=f"/{token}")
    leaflet = str(importlib.metadata.distribution("xstatic-leaflet").locate_file(_LEAFLET))

    @app.before_request
    def admit() -> None:
        host, origin = flask.request.headers.get("Host", ""), flask.request.headers.get("Origin")
        is_ours = host.partition(":")[0] in _LOOPBACK and origin in (None, f"http://{host}")
        if not (is_ours and secrets.compare_digest(flask.request.path.split("/")[1].encode(), token.encode())):
            flask.abort(403, "Open the address that jaxkd label printed. It is new at each start.")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Refusal)
    @app.errorhandler(Unreadable)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        return {"refusal": str(error)}, 409

    def field_at(number: int) -> Field:
        return session.fields[number] if number < len(session.fields) else flask.abort(404)

    def cells_of(field: Field, cells: list[Any]) -> list[int]:
        if len(cells) > _MOST_AT_ONCE:
            raise Refusal(f"One stroke can cover {_MOST_AT_ONCE:,} cells at most. A few of each class are enough.")
        count = math.prod(field.shape)
        return list(dict.fromkeys(cells)) if all(type(n) is int and 0 <= n < count for n in cells) else flask.abort(404)

    @page.get("/")
    @page.get("/<name>")
    def own_file(name: str = "index.html") -> flask.Response:
        return flask.send_from_directory(leaflet if name in ("leaflet.js", "leaflet.css") else _PAGE, name)

    @page.get("/api/state")
    def state() -> dict[str, Any]:
        return _state(session)

    @page.get("/api/fields/<int:number>")
    def described(number: int) -> dict[str, Any]:
        return {"shape": field_at(number).shape, **field_at(number).described()}

    @page.get("/api/fields/<int:number>/map")
    def painted(number: int) -> dict[str, Any]:
        return _map(session, field_at(number))

    @page.get("/api/fields/<int:number>/cells/<int:cell>/<any(small, large):size>.jpg")
    def picture(number: int, cell: int, size: str) -> flask.Response:
        field = field_at(number)
        return _jpeg(field.picture(cells_of(field, [cell])[0], 150 if size == "small" else 450))

    @page.get("/api/fields/<int:number>/zoom/<int(max=20):halvings>/<int:column>/<int:row>.jpg")
    def zoomed(number: int, halvings: int, column: int, row: int) -> flask.Response:
        field = field_at(number)
        if not isinstance(field, SlideField) or max(column, row) * (PICTURE << halvings) >= 1 << 31:
            flask.abort(404)
        return _jpeg(field.zoomed(halvings, column, row))

    @page.get("/api/question")
    def question() -> dict[str, Any]:
        asked = session.question() if session.pool.can_ask else None
        return {"field": asked[0], "cell": asked[1]} if asked else {"waiting": not session.pool.is_whole}

    @page.post("/api/fields/<int:number>/view")
    def view(number: int) -> dict[str, Any]:
        row, column, zoom = (_sent(key, int | float) for key in ("row", "column", "zoom"))
        if not all(map(math.isfinite, (row, column, zoom))):
            flask.abort(400)
        session.look_at(field_at(number), {"cell": [row, column], "zoom": zoom})
        return {}

    @page.post("/api/fields/<int:number>/labels")
    def label(number: int) -> dict[str, Any]:
        field = field_at(number)
        return {"change": session.label(field, cells_of(field, _sent("cells", list)), _sent("label", str | None))}

    @page.post("/api/classes")
    def classes() -> dict[str, Any]:
        old, name, colour = (_sent(key, str | None) for key in ("old", "name", "colour"))
        return {"change": session.labels.set_class(old, name, colour, bool(_sent("merge", bool | None)))}

    @page.post("/api/undo")
    def undo() -> dict[str, Any]:
        session.labels.undo(_sent("change", int))
        return {}

    @page.post("/api/save")
    def save() -> dict[str, Any]:
        session.save()
        return {}

    app.register_blueprint(page)
    return app


def _sent(key: str, kind: Any) -> Any:
    body = flask.request.get_json()
    return body.get(key) if isinstance(body, dict) and isinstance(body.get(key), kind) else flask.abort(400)


def _jpeg(picture: Image.Image) -> flask.Response:
    picture.save(content := io.BytesIO(), "jpeg", quality=88)
    return flask.Response(content.getvalue(), mimetype="image/jpeg")


def _state(session: Session) -> dict[str, Any]:
    problem, live, saving = session.problem, session.live, dict(session.saving)
    try:
        session.labels.refresh()
    except Refusal as refusal:
        problem = str(refusal)
    book, live = session.labels.book, live if live and live.field is session.current else None
    counts = book.counts
    return {
        "folder": from_disk(str(session.project.out)),
        "fields": [{"name": field.name, "problem": field.problem} for field in session.fields],
        "current": session.fields.index(session.current),
        "view": session.view,
        "classes": [{"name": name, "colour": colour, "count": counts[name]} for name, colour in book.colours.items()],
        "labels_version": session.labels.version,
        "map_version": f"{id(live)}.{live.version}" if live else None,
        "embedded": [live.embedded, live.count] if live else None,
        "pool": {"tiles": len(session.pool.places), "whole": session.pool.is_whole, "asks": session.pool.can_ask},
        "settled": session.is_settled,
        "accuracy": session.accuracy,
        "history": session.project.memory.get("history", []),
        "saving": {"outdated": saving.pop("book", book) is not book, **saving},
        "notices": [*filter(None, [problem]), *session.project.notices],
    }


def _map(session: Session, field: Field) -> dict[str, Any]:
    book = session.labels.book
    places = {name: place for place, name in enumerate(book.colours)}
    marked = ((field.cell_of(tile), places[tile.label]) for tile in book.tiles.values() if tile.label)
    classes, doubt = [base64.b64encode(each.data).decode() for each in session.painted(field, book) or ()] or ("", "")
    return {
        "names": list(book.colours),
        "colours": list(book.colours.values()),
        "labels": [pair for pair in marked if pair[0] is not None],
        "classes": classes,
        "doubt": doubt,
    }
