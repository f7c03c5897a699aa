"""Rendering a template into one self-contained page."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightning_fair.report.wording import number

_TEMPLATES = Environment(
    loader=PackageLoader("lightning_fair.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = number


def render(template: str, **context: Any) -> str:
    """Render a file of `templates/`. Pages extend `base.html`, and fill its `title` and `content` blocks."""
    return _TEMPLATES.get_template(template).render(context)
