"""Publishes the changes that an app makes in Python, and keeps its worker registered. Start with `composer`."""

from .composer import Composer
from .live_workers import live_worker_check
from .mount_changes import MountReport
from .pending import PendingRetirement

__all__ = ["Composer", "MountReport", "PendingRetirement", "live_worker_check"]
