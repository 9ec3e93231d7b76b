"""The release train's tools: they pack this folder into an archive, check it, and copy it to a release folder.

cc2 publish examples/release_train --app examples/release_train/app.py:setup
"""

import hashlib
import shutil
import zipfile
from pathlib import Path

from packaging.version import Version

from cc2 import Harness, PluginContext, plugin
from cc2.examples.release_train import showcase


def setup(harness: Harness, folder: Path = Path(".cc2/work")) -> None:
    builds, releases = folder / "builds", folder / "releases"

    def archive(version: str) -> Path:
        # Parsing the version keeps an argument from naming a path.
        return builds / f"train-{Version(version)}.zip"

    def build(version: str) -> dict[str, str]:
        """Packs the sources."""
        with zipfile.ZipFile(archive(version), "w") as packed:
            for source in sorted(Path(__file__).parent.glob("*.cc2")):
                packed.write(source, source.name)
        return {"archive": archive(version).name}

    def verify(version: str) -> dict[str, str]:
        """Checks every file of the archive. It raises on a fault, as `sets:` takes a return for a pass."""
        with zipfile.ZipFile(archive(version)) as packed:
            if damaged := packed.testzip():
                raise ValueError(f"{damaged} is damaged")
        return {"sha256": hashlib.sha256(archive(version).read_bytes()).hexdigest()}

    def release(version: str) -> dict[str, str]:
        """Copies the archive to the release folder."""
        return {"released": Path(shutil.copy(archive(version), releases)).name}

    @plugin(name="workshop", version="1.0.0")
    async def workshop(context: PluginContext) -> None:
        for made in (builds, releases):
            made.mkdir(parents=True, exist_ok=True)
        for tool in (build, verify, release):
            context.tools.register(tool)

    harness.register_plugin_type("workshop", workshop)
    showcase.setup(harness)
