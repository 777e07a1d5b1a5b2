"""Filling in a page's template."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def filled(name: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("anypca._report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name).render(values)
