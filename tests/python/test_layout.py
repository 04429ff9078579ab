"""The includes follow the layout of the source: no circles, and only src/os knows the system."""

import graphlib
import re

import pytest
from helpers import ROOT

SRC = ROOT / "src"

# A folder may include itself, the folders that it uses, and what those use. base and os use each
# other, as do onnx and formats, but their modules form no circle.
USES = {
    "base": ["os"],
    "os": ["base"],
    "onnx": ["formats", "base"],
    "formats": ["onnx"],
    "ir": ["base"],
    "ops": ["ir"],
    "import": ["onnx", "ops"],
    "export": ["import"],
    "rules": ["export"],
    "plugin": ["import"],
    "passes": ["ops"],
    "runtime": ["ops"],
    "cpu": ["runtime"],
    "compile": ["passes", "cpu"],
    "lnx": ["compile", "onnx"],
    "api": ["rules", "plugin", "lnx"],
    "tools": ["api"],
    "quantize": ["tools"],
}

# C11's headers, without threads.h, which macOS and MinGW lack.
ISO_C = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal"
    r"|std(align|arg|atomic|bool|def|int|io|lib|noreturn)|string|tgmath|time|uchar|wchar|wctype)\.h"
)

# These come with the compiler, on every system.
COMPILER_HEADERS = {
    "cpu/kernels/": {"immintrin.h", "cpuid.h", "arm_neon.h"},
    "base/poison.h": {"sanitizer/asan_interface.h"},
}


def includes(folder):
    """Each (file, header, whether it is in angle brackets) of the C files under a folder."""
    pattern = re.compile(r'^\s*#\s*include\s*([<"])(.+?)[>"]', re.MULTILINE)
    found = [
        (path, header, bracket == "<")
        for path in sorted(folder.rglob("*.[ch]"))
        for bracket, header in pattern.findall(path.read_text())
    ]
    assert found
    return found


def locate(path, header):
    """The file of the project that an include names, or None for a system or generated header."""
    places = (folder / header for folder in (path.parent, ROOT / "include", SRC))
    return next((place.resolve() for place in places if place.is_file()), None)


def edges(folder):
    """Each pair of a file under the folder and a file of the project that it includes."""
    pairs = ((path, locate(path, header)) for path, header, _ in includes(folder))
    return [(path, included) for path, included in pairs if included]


def name(path):
    return path.relative_to(SRC).as_posix()


@pytest.mark.parametrize("folder", ["src", "cli", "python/src", "ort"])
def test_no_modules_include_one_another_in_a_circle(folder):
    sorter = graphlib.TopologicalSorter()
    for pair in edges(ROOT / folder):
        module, used = (str(path.relative_to(ROOT).with_suffix("")) for path in pair)
        if module != used:
            sorter.add(module, used)
    sorter.prepare()  # A CycleError lists the modules.


def test_only_src_os_includes_what_iso_c_lacks():
    def is_allowed(path, header):
        return (
            ISO_C.fullmatch(header)
            or name(path).startswith("os/")
            or any(name(path).startswith(at) and header in h for at, h in COMPILER_HEADERS.items())
        )

    system = [(path, header) for path, header, is_system in includes(SRC) if is_system]
    assert [(name(path), header) for path, header in system if not is_allowed(path, header)] == []


@pytest.mark.parametrize("folder", ["cli", "python/src", "ort"])
def test_a_client_includes_only_the_public_headers(folder):
    allowed = {ROOT / folder, ROOT / "include"}
    assert [pair for pair in edges(ROOT / folder) if allowed.isdisjoint(pair[1].parents)] == []


def test_a_folder_includes_only_what_it_uses():
    def reachable(folder):
        found = [folder]
        for user in found:
            found += [used for used in USES[user] if used not in found]
        return found

    assert set(USES) == {path.name for path in SRC.iterdir() if path.is_dir()}
    pairs = [(name(path), name(used)) for path, used in edges(SRC) if SRC in used.parents]
    assert [(a, b) for a, b in pairs if b.split("/")[0] not in reachable(a.split("/")[0])] == []
