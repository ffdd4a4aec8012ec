"""Writes a manylinux wheel to dist/, with every library but the C library, and their licences."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so|ld-linux|linux-vdso")
LICENCE_TEXT = re.compile(r"/usr/share/common-licenses/[\w.-]*\w")


def call(*command: object) -> str:
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    words, env = list(map(str, command)), os.environ | {"PATH": tools}
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def system_libraries(tree: Path) -> list[Path]:
    program = tree / "tenon/native/tenon"
    paths = map(Path, re.findall(r"=> (/\S+)", call("ldd", program)))
    return [x for x in paths if not C_LIBRARY.match(x.name) and tree not in x.resolve().parents]


def add_licence(library: Path, folder: Path) -> None:
    """Debian's notice for each package says where its source is, and refers to shared texts."""
    package = call("dpkg", "--search", f"*/{library.resolve().name}").partition(":")[0]
    notice = Path("/usr/share/doc", package, "copyright").read_text()
    version = call("dpkg-query", "--show", "--showformat", "${Version}", package)
    (folder / f"{package}.txt").write_text(f"Debian's {package} {version}, unchanged.\n\n{notice}")
    for text in map(Path, LICENCE_TEXT.findall(notice)):
        if text.exists():
            shutil.copy(text, folder)


def unpack(wheel: Path, folder: Path) -> Path:
    call("wheel", "unpack", "--dest", folder, wheel)
    return only(folder, "tenon_onnx-*")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name).resolve()
        call("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", work / "plain", ROOT)
        plain = only(work, "plain/*.whl")
        bundled = system_libraries(unpack(plain, work / "before"))
        call("auditwheel", "repair", "--wheel-dir", work / "repaired", plain)
        tree = unpack(only(work, "repaired/*.whl"), work / "after")
        # manylinux takes zlib for granted, but a minimal system may lack it.
        for library in system_libraries(tree):
            shutil.copy(library, only(tree, "*.libs"))
        licences = only(tree, "*.dist-info") / "licenses/bundled"
        licences.mkdir(parents=True)
        for library in bundled:
            add_licence(library, licences)
        (ROOT / "dist").mkdir(exist_ok=True)
        print(call("wheel", "pack", "--dest-dir", ROOT / "dist", tree), end="")


if __name__ == "__main__":
    main()
