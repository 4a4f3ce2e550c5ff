import subprocess
import sys
from pathlib import Path


def test_imports_point_one_way():
    # In a process of its own, because import-linter turns off every other logger.
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
