"""An environment with only an export's requirements, made of links into this one."""

import subprocess
import sys
import zipfile
from importlib.metadata import distribution

from packaging.requirements import Requirement


def _link(requirement, site):
    installed = distribution(requirement.name)
    assert installed.version in requirement.specifier
    for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(installed.locate_file(top))
    for own in map(Requirement, installed.requires or ()):
        if not own.marker or any(
            own.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)
        ):
            _link(own, site)


def install(export, site):
    """Return a function that runs Python there."""
    (wheel,) = (export / "runtime").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    for line in (export / "requirements.txt").read_text().splitlines():
        if line[:1].isalpha() and not line.startswith("unigen"):
            _link(Requirement(line), site)

    def python(*arguments):
        command = [sys.executable, "-S", "-E", *map(str, arguments)]
        return subprocess.run(command, cwd=site, capture_output=True, text=True, check=False)

    return python
