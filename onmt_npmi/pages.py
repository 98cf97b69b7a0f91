"""Self-contained HTML pages. A template starts by including `page_head.html.j2`, the house style."""

from typing import Any

import jinja2


def render_page(template: str, **values: Any) -> str:
    """`template` is a path within the package. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
