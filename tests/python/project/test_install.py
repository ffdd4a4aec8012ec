"""What `make install` puts in place, used as a C programmer would."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from support import DIGITS, ROOT, tenon

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")

EXAMPLES = ROOT / "examples"


def sh(script, prefix, cwd=None):
    libdir = next(prefix.glob("lib*/**/libtenon.so")).parent
    paths = {"PKG_CONFIG_PATH": str(libdir / "pkgconfig"), "LD_LIBRARY_PATH": str(libdir)}
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=cwd or libdir,
        env=os.environ | paths,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since."""
    if not (ROOT / "build/libtenon_runtime.a").exists():
        pytest.fail("build the target tenon_runtime first, as `make test` does")
    folder = tmp_path_factory.mktemp("install")
    install = ["flock", ROOT / "build", "cmake", "--install", ROOT / "build", "--prefix"]
    subprocess.run([*install, folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def package(tmp_path):
    tenon("package", DIGITS / "model.onnx", "-o", tmp_path / "digits.tenon")


def test_the_shared_library_exports_the_header_and_nothing_else(prefix):
    declared = re.findall(r"^TN_API [^(]*?(\w+)\(", (prefix / "include/tenon.h").read_text(), re.M)
    exported = sh("nm -D --defined-only -j libtenon.so", prefix).split()
    assert sorted(exported) == sorted(declared)
    assert "[libtenon.so.0]" in sh("readelf -d libtenon.so", prefix)


def test_the_static_library_has_only_its_own_names_and_no_mutable_state(prefix):
    names = sh("nm -g --defined-only -j libtenon.a", prefix).split()
    assert [name for name in names if not name.startswith("tn_") and not name.endswith(":")] == []
    symbols = sh("objdump -t libtenon.a", prefix)
    assert re.findall(r" O \.(?:data|bss|data\.rel|data\.rel\.local)\s.* (\S+)", symbols) == []


def test_the_program_comes_with_its_man_page_and_completion(prefix):
    assert sh(f"{prefix}/bin/tenon --version", prefix) == tenon("--version").stdout
    assert (prefix / "share/man/man1/tenon.1").read_text() == tenon("help", "--man").stdout
    assert "--threads" in (prefix / "share/bash-completion/completions/tenon").read_text()
    assert "--threads" in (prefix / "share/zsh/site-functions/_tenon").read_text()


def test_the_header_is_c99_and_cxx(prefix):
    for compiler in ("cc -x c -std=c99", "c++ -x c++ -std=c++11"):
        sh(f"{compiler} -pedantic -Wall -Werror -fsyntax-only {prefix}/include/tenon.h", prefix)


@pytest.mark.usefixtures("package")
def test_pkg_config(prefix, tmp_path):
    script = f"cc {EXAMPLES}/c/classify.c $(pkg-config --cflags --libs tenon) && ./a.out"
    assert sh(script, prefix, tmp_path).startswith("It is a 1 ")


@pytest.mark.usefixtures("package")
def test_find_package(prefix, tmp_path):
    sh(f"cmake {EXAMPLES}/c -DCMAKE_PREFIX_PATH={prefix} && cmake --build .", prefix, tmp_path)
    for program in ("classify", "classify_small"):
        assert sh(f"./{program}", prefix, tmp_path).startswith("It is a 1 ")


@pytest.mark.usefixtures("package")
def test_the_runtime_is_small_and_has_no_compiler(prefix, tmp_path):
    flags = "$(pkg-config --cflags --libs tenon-runtime)"
    script = f"cc -s {EXAMPLES}/c/classify.c {flags} && ./a.out"
    assert sh(script, prefix, tmp_path).startswith("It is a 1 ")
    assert (tmp_path / "a.out").stat().st_size < 2_000_000
    names = sh("nm -g --defined-only -j libtenon_runtime.a", prefix).split()
    assert not {"tn_check", "tn_package", "tn_compile_for_cpu"} & set(names)
    every_object = "-Wl,--whole-archive libtenon_runtime.a -Wl,--no-whole-archive"
    sh(f"cc {EXAMPLES}/c/classify.c {every_object} {flags} -o {tmp_path}/whole", prefix)


def test_the_custom_operator_example(prefix, tmp_path):
    example = EXAMPLES / "custom_operator"
    script = f"""
        {sys.executable} {example}/make_model.py model.onnx
        {prefix}/bin/tenon package model.onnx -o model.tenon --allow-custom com.example:SoftClip >&2
        cc {example}/soft_clip.c $(pkg-config --cflags --libs tenon) -lm -o soft_clip
        ./soft_clip model.tenon
    """
    lines = sh(script, prefix, tmp_path).splitlines()
    x, y = np.array([line.split(" -> ") for line in lines], float).T
    np.testing.assert_allclose(y, abs(6 * np.tanh(2 * x / 6)), rtol=1e-5)
    assert "SoftClip" in tenon("run", tmp_path / "model.tenon", ok=1).stderr
