"""A host program's locale changes nothing that the library reads or writes."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT, TENON, make_model, node, randn, save

# Turkish has a decimal comma, and there "I" is not the capital of "i".
HOST = """
import locale, sys
import numpy as np, tenon
locale.setlocale(locale.LC_ALL, sys.argv[1])
assert (locale.localeconv()["decimal_point"] == ",") == (sys.argv[1] != "C")
samples = [{"x": np.float32([[0.1 * i, 1.5]])} for i in range(4)]
print(tenon.compare("m.onnx", samples=samples, format="text", min_snr="9.995e2"))
print(tenon.compare("m.onnx", samples=samples, format="html"))
print(tenon.inspect("m.onnx", format="text", max_memory="1.5G"))
print(tenon.InferenceSession("text.onnx").run(None, {"x": np.float32([1.5e-7, 0.25])}))
"""

LOCALE_BOUND = re.compile(
    r"_*(isoc\d+_)?(v?[sfda]?s?n?printf(_chk)?|v?[sf]?scanf|strto(f|d|ld)|atof|strn?casecmp|strcasestr"
    r"|strcoll|ctype_\w+_loc|tow?(lower|upper)|isw?(alpha|alnum|lower|upper|space|print|punct))"
)


@pytest.mark.skipif(not shutil.which("localedef"), reason="needs glibc's locale sources")
def test_results_are_the_same_in_turkish(tmp_path):
    made = subprocess.run(
        ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr_TR"], check=False
    )
    if made.returncode != 0:
        pytest.skip("needs glibc's locale sources")
    dense = [node("MatMul", "x w", "y")]
    save(make_model(dense, {"x": randn(1, 2)}, ["y"], {"w": randn(2, 900)}), tmp_path / "m.onnx")
    casts = [node("Cast", "x", "text", to=8), node("Cast", "text", "y", to=1)]
    save(make_model(casts, {"x": np.float32([0, 0])}, ["text", "y"]), tmp_path / "text.onnx")
    paths = {"LOCPATH": str(tmp_path), "PYTHONPATH": str(ROOT / "bindings/python")}
    plain, turkish = (
        subprocess.check_output(
            [sys.executable, "-c", HOST, name], cwd=tmp_path, env=os.environ | paths
        )
        for name in ("C", "tr_TR")
    )
    assert b"--min-snr 999.5" in plain
    assert turkish == plain


@pytest.mark.skipif(sys.platform != "linux", reason="reads GNU nm's output")
def test_one_file_calls_what_depends_on_the_locale():
    listing = subprocess.check_output(["nm", "-uA", TENON.parent / "libtenon.a"], text=True)
    uses = [
        (line.split(":")[1], line.split()[-1]) for line in listing.splitlines() if " U " in line
    ]
    assert {file for file, name in uses if LOCALE_BOUND.fullmatch(name)} == {"c_locale.c.o"}
