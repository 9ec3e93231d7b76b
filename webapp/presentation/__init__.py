"""What the templates draw with: the Jinja environment, links, highlighting, diffs and diagrams."""

from .highlighting import highlight
from .links import link
from .templating import PACKAGE, environment

__all__ = ["PACKAGE", "environment", "highlight", "link"]
