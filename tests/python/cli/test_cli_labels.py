"""Labels and class names as users save them, and the samples that a comparison is judged on."""

import io

import numpy as np
import pytest

import tenon as library
from support import one_node, save, tenon, tenon_json

COUNT = 12
CLASSES = [(5 * i + 3) % COUNT for i in range(COUNT)]
SAMPLES = np.eye(COUNT, dtype=np.float32)[CLASSES]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Files 0.npy to 11.npy, and a model that gives each its class."""
    top = tmp_path_factory.mktemp("labels")
    save(one_node("MatMul", {"x": SAMPLES[:1]}, {"w": np.eye(COUNT, dtype=np.float32)}), top / "m")
    (top / "set").mkdir()
    for index, sample in enumerate(SAMPLES):
        np.save(top / f"set/{index}.npy", sample[None])
    return top


def lines(pattern):
    return "".join(pattern.format(i=i, c=c) + "\n" for i, c in enumerate(CLASSES))


def savetxt(array, **options):
    text = io.StringIO()
    np.savetxt(text, array, **options)
    return text.getvalue()


def compare(folder, text, encoding="utf-8", ok=0):
    (folder / "labels").write_bytes(text.encode(encoding))
    return tenon("compare", "m", "m", "-i", "set", "--labels", "labels", cwd=folder, ok=ok)


FORMS = {
    "plain": lines("{c}"),
    "savetxt": savetxt(CLASSES),
    "savetxt with comments": savetxt(CLASSES, header="made 2024\nclass", footer="end"),
    "savetxt of a row": savetxt([CLASSES], delimiter=","),
    "json": str(CLASSES),
    "printed array": str(np.array(CLASSES, float)),
    "spreadsheet": "\ufeffTest set 2024;;\r\n;;\r\nlabel;;\r\n" + lines('"{c}.0";;\r') + ";;\r\n",
    "names": "Test set 2024\n\nfile,label\n" + lines('"{i}.npy", {c}'),
    "class first": "label\tfile\n" + lines("{c}\t{i}.npy"),
    "more columns": "Fold;Label;File;Remarks\n" + lines('1;{c};{i}.npy;"a; b"'),
    "pandas": ",label\n" + lines("{i},{c}"),
    "stems": "id,label\n" + lines("{i},{c}"),
    "windows paths": lines("C:\\My data\\set\\{i}.npy {c}") + lines("other/{i}.npy 0"),
    "relative paths": lines("./{i}.npy|{c}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_meets_the_right_file(folder, form):
    assert "Accuracy: 100.00% first" in compare(folder, FORMS[form]).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{c}.5"), "line 1 is '3.5'"),
        (lines("{c}") + "cat\n", "line 13 is 'cat'"),
        (lines("{c}").replace("8\n", "b.npy 8\n"), "line 2 is 'b.npy 8'"),
        (lines("{c},0"), "no line gives the class of set/0.npy"),
        ("0\n" + lines("{c}"), "if the first is a heading"),
        (lines("{i}.npy,{c}") + "4.npy,0\n", "lines 5 and 13 give set/4.npy different classes"),
        (lines("{i}.npy,{c}").replace("1.npy,8", "1.npy,cat"), "line 2 is '1.npy,cat'"),
    ],
)
def test_what_is_ambiguous_is_refused(folder, text, cause):
    assert cause in compare(folder, text, ok=2).stderr


def test_one_line_cannot_serve_two_files(tmp_path, folder):
    for name in "ab":
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "0.npy", SAMPLES[:1])
    (folder / "labels").write_text("0.npy 3\n")
    done = tenon("compare", "m", "m", "-i", tmp_path, "--labels", "labels", cwd=folder, ok=2)
    assert "give more of the path" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_named(folder, encoding):
    assert "UTF-16" in compare(folder, lines("{c}"), encoding, ok=2).stderr
    assert "UTF-16" in tenon("run", "m", "--labels", "labels", cwd=folder, ok=2).stderr


def test_class_names_with_empty_lines_between(folder):
    (folder / "names").write_bytes(lines("name{i}\r\r").encode())
    done = tenon("run", "m", "-i", "set/0.npy", "--top", 1, "--labels", "names", cwd=folder)
    assert done.stdout.split()[-1] == "name3"


def calibration_of(report):
    return [
        report[k] for k in ("samples", "calibration_data", "calibration_samples", "also_calibrated")
    ]


def test_calibrating_on_the_compared_samples_is_told(folder):
    np.save(folder / "copies.npy", np.concatenate([SAMPLES[:4], 2 * SAMPLES[4:]]))
    command = ["compare", "m", "-i", "set", "--calibrate", "copies.npy"]
    assert calibration_of(tenon_json(*command, cwd=folder)) == [COUNT, "given", COUNT, 4]
    assert "calibrated on 4 of the compared samples" in tenon(*command, cwd=folder).stdout
    assert "one sample" in tenon("compare", "m", "-i", "set/0.npy", cwd=folder, ok=2).stderr


def test_without_calibration_data_samples_are_held_out(folder):
    asked = []

    class Watched(list):
        def __getitem__(self, index):
            asked.append(index)
            return super().__getitem__(index)

    samples = Watched({"x": sample[None]} for sample in SAMPLES[:11])
    report = library.compare(
        folder / "m", samples=samples, labels=CLASSES[:11], calibration="minmax"
    )
    assert calibration_of(report) == [6, "held_out", 5, 0]
    assert set(asked) == set(range(11))
    assert report["reference_accuracy"] == 1

    others = [{"x": 2 * SAMPLES[:1]}] * 3
    report = library.compare(folder / "m", samples=samples, labels=CLASSES[:11], calibrate=others)
    assert calibration_of(report) == [11, "given", 3, 0]
    assert report["reference_accuracy"] == 1
