"""The wheels that `make wheels` has put in dist, which then runs these."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, ROOT
from test_clients import DIGITS, installs_and_works

SYSROOTS = os.environ.get("LONNX_SYSROOTS", "")
pytestmark = pytest.mark.skipif(not SYSROOTS, reason="`make wheels` runs these")

X86, ARM = (Path(SYSROOTS, f"{cpu}-conda-linux-gnu", "sysroot") for cpu in ("x86_64", "aarch64"))
# What starts each wheel's command, on the oldest C library that its tag promises.
LOADERS = {
    "manylinux_2_28_x86_64": [X86 / "lib64/ld-linux-x86-64.so.2", "--library-path", X86 / "lib64"],
    "manylinux_2_28_aarch64": ["qemu-aarch64", "-cpu", "max", "-L", ARM],
    "musllinux_1_2_x86_64": [],
}


def wheel(tag):
    return max((ROOT / "dist").glob(f"lonnx-*-cp311-abi3-{tag}.whl"), key=os.path.getmtime)


@pytest.mark.parametrize("tag", LOADERS)
def test_auditwheel_agrees_with_the_tag(tag):
    """It names the oldest C library that would do, which may be older than the tag's."""
    shown = subprocess.check_output(
        [sys.executable, "-m", "auditwheel", "show", "--json", wheel(tag)]
    )
    family, major, minor, processor = tag.split("_", 3)
    allowed = [f"{family}_{major}_{older}_{processor}" for older in range(int(minor) + 1)]
    assert json.loads(shown)["overall_tag"] in allowed


def test_a_wheel_is_installed_outside_the_checkout_and_runs_the_demo(tmp_path):
    assert installs_and_works(wheel("manylinux_2_28_x86_64"), tmp_path)


@pytest.mark.parametrize("tag", LOADERS)
def test_the_command_in_a_wheel_gives_the_same_bytes(tag, tmp_path):
    with zipfile.ZipFile(wheel(tag)) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("scripts/lonnx"))
        command = Path(archive.extract(name, tmp_path))
    command.chmod(0o755)
    arguments = "run", DIGITS / "digits_int8.onnx", DIGITS / "images.npy", "-o"
    subprocess.run([*LOADERS[tag], command, *arguments, tmp_path / "a"], check=True)
    subprocess.run([COMMAND, *arguments, tmp_path / "b"], check=True)
    assert np.array_equal(*(np.load(tmp_path / out / "output_0.npy") for out in "ab"))
