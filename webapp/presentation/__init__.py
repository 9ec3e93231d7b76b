"""What the templates draw with: the Jinja environment, links, highlighting, diffs and diagrams."""

from . import bar_chart
from .highlighting import highlight
from .links import link
from .templating import PACKAGE, PAGE_READER, PageReader, environment

__all__ = ["PACKAGE", "PAGE_READER", "PageReader", "bar_chart", "environment", "highlight", "link"]
