"""Every action of an operator, once. Python, the command line and the web only read input and present results.

- `publishing`: the one preview and the one commit loop. Start here.
- `lifecycle`: retire and roll back. `revoking`: revoke and lift. `keys`: add and revoke access keys.
- `answers`: approve, deny and settle a call. `run_control`: cancel and wake a run, and report a move to it.
- `members`: let an agent join or leave a coalition's run. `erasing`: erase and prune users' data.

An action's preview stands beside it, and shares its checks.
"""

from . import answers, erasing, keys, lifecycle, members, publishing, revoking, run_control
from .answer_edits import EditMode, exact_json
from .answer_forecasts import Forecast
from .answers import Answered
from .erasing import ErasureIncomplete, ErasureOptions, ErasureReport, ErasureTarget
from .previews import ActionPreview
from .publishing import FailOn, change_of_files, publish_with_app, publish_without_app
from .results import PublishResult
from .targets import LiveWorkers

__all__ = [
    "ActionPreview",
    "Answered",
    "EditMode",
    "ErasureIncomplete",
    "ErasureOptions",
    "ErasureReport",
    "ErasureTarget",
    "FailOn",
    "Forecast",
    "LiveWorkers",
    "PublishResult",
    "answers",
    "change_of_files",
    "erasing",
    "exact_json",
    "keys",
    "lifecycle",
    "members",
    "publish_with_app",
    "publish_without_app",
    "publishing",
    "revoking",
    "run_control",
]
