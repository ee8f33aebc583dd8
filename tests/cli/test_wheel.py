import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from shardline.project import init_project

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_wheel_holds_one_package_that_can_start_a_project(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    installed = [p.name for p in (tmp_path / "site").iterdir() if p.suffix != ".dist-info"]
    assert installed == ["shardline"]

    command = [sys.executable, "-m", "shardline"]  # the working folder comes first on the path
    subprocess.run([*command, "init", tmp_path / "p"], cwd=tmp_path / "site", check=True)
    written = {p.relative_to(tmp_path / "p") for p in (tmp_path / "p").rglob("*") if p.is_file()}
    assert written == set(init_project(tmp_path / "from-checkout"))
    config = tmp_path / "p/configs/quickstart.yaml"
    plan = subprocess.check_output([*command, "plan", config], cwd=tmp_path / "site", text=True)
    assert "never built" in plan
