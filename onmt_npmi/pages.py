"""Self-contained HTML pages. A template starts by including `page_head.html.j2`, the house style."""

import unicodedata
from typing import Any

import jinja2

# Of a line's words. Under a half, since Latin names in Arabic or Hebrew are far commoner than the reverse.
_RIGHT_TO_LEFT_SHARE = 0.3


def render_page(template: str, **values: Any) -> str:
    """`template` is a path within the package. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["direction"] = direction
    return environment.get_template(template).render(values)


def direction(text: str) -> str:
    """The `dir` of a line, by all of its words. A browser's `auto` goes by the first letter alone."""
    kinds = [set(map(unicodedata.bidirectional, word)) for word in text.split()]
    right_to_left = [bool(kind & {"R", "AL"}) for kind in kinds if kind & {"L", "R", "AL"}]
    return "rtl" if sum(right_to_left) > _RIGHT_TO_LEFT_SHARE * len(right_to_left) else "ltr"
