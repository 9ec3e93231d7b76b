"""Tells people, and their programs, of a call that waits, an unknown outcome and a lost run.

Runs write each notice with its cause (`runs/stored/notices.py`). Start with `delivery.py`, which sends them.
`messages.py` says what a notice holds, and `destinations.py` how it reaches a URL.
"""

from .delivery import Notifier
from .destinations import webhook_secret

__all__ = ["Notifier", "webhook_secret"]
