"""Fills in a page's template. Users' text stays text."""

from typing import Any

import jinja2


def page(template: str, **contents: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxkd.evaluation", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}"
    return pages.get_template(template).render(**contents)
