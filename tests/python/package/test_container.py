"""The guarantees of a package: its seal, signature, version and compression.

The format is read and rebuilt here from docs/package-format.md, with hashlib and openssl.
"""

import hashlib
import struct
import subprocess

import numpy as np
import onnx
import pytest

from support import (
    DIGITS,
    assert_close,
    make_model,
    node,
    randn,
    run_ort,
    run_tenon,
    save,
    tenon,
    tenon_json,
)

HEADER, CHUNK = 192, 256 * 1024
SIGNATURE, SIGNER, SEAL = slice(64, 128), slice(128, 160), slice(160, 192)
FEEDS = {"x": randn(3, 600)}
WEIGHTS = {"w": randn(600, 500) / 25, "b": randn(500)}
MODEL = make_model(
    [node("MatMul", "x w", "p"), node("Add", "p b", "y")],
    {"x": ("float32", ["batch", 600])},
    ["y"],
    WEIGHTS,
)


def sha256(data):
    return hashlib.sha256(data).digest()


def content_digest(data):
    chunks = (sha256(data[at : at + CHUNK]) for at in range(HEADER, len(data), CHUNK))
    return sha256(b"".join(chunks) + data[:64])


def resealed(data):
    data = bytearray(data)
    data[SEAL] = sha256(content_digest(data) + data[SIGNATURE] + data[SIGNER])
    return bytes(data)


def changed(data, at, replacement):
    return data[:at] + replacement + data[at + len(replacement) :]


def openssl(*args):
    return subprocess.run(["openssl", *map(str, args)], check=True, capture_output=True).stdout


@pytest.fixture
def package(tmp_path):
    def make(*flags, model=MODEL, name="model.tenon"):
        tenon("package", save(model, tmp_path / "model.onnx"), "-o", tmp_path / name, *flags)
        return tmp_path / name

    return make


@pytest.fixture
def keys(tmp_path):
    private, public = tmp_path / "key.pem", tmp_path / "key.pub.pem"
    tenon("keygen", "-o", private)
    return private, public


def test_the_seal_is_as_documented(package):
    path = package()
    data = path.read_bytes()
    assert struct.unpack_from("<8sIIQ", data) == (b"\x89TENON\r\n", 1, 0, len(data))
    assert resealed(data) == data
    assert tenon_json("verify", path)["sha256"] == data[SEAL].hex()


@pytest.mark.parametrize("flags", [(), ("--compress",)])
def test_the_same_model_gives_the_same_bytes(package, flags):
    assert package(*flags, name="a").read_bytes() == package(*flags, name="b").read_bytes()


def test_any_change_is_noticed(package, keys):
    path = package("--sign", keys[0])
    data = path.read_bytes()
    places = [0, 12, 16, 24, 32, 63, 64, 128, 191, 192, HEADER + CHUNK, len(data) - 1]
    flipped = [changed(data, at, bytes([data[at] ^ 1])) for at in places]
    first, second = (data[HEADER + i * CHUNK :][:CHUNK] for i in (0, 1))
    swapped = changed(data, HEADER, second + first)
    for damaged in [*flipped, swapped, data[:-1], data[:100], data + b"\0"]:
        path.write_bytes(damaged)
        assert "download it again" in tenon("verify", path, ok=1).stderr
        assert not tenon("run", path, ok=1).stdout


@pytest.mark.parametrize(
    ("at", "number", "cause"), [(8, 2, "format version 2"), (12, 4, "features")]
)
def test_a_newer_package_is_refused(package, at, number, cause):
    path = package()
    path.write_bytes(resealed(changed(path.read_bytes(), at, struct.pack("<I", number))))
    message = tenon("run", path, ok=1).stderr
    assert cause in message
    assert "upgrade tenon" in message


def test_provenance(package, tmp_path):
    path = package("--dim", "batch=1..4")
    source = hashlib.sha256((tmp_path / "model.onnx").read_bytes()).hexdigest()
    version = tenon("--version").stdout.split()[1]
    verified = tenon_json("verify", path)
    assert (verified["source_sha256"], verified["tenon_version"]) == (source, version)
    shown = tenon("inspect", path).stdout
    assert all(fact in shown for fact in (source, version, "cpu", "batch=1..4"))


def test_the_source_hash_covers_external_data(tmp_path):
    nodes = [node("Add", "x late", "t"), node("Mul", "t early", "y")]
    model = make_model(
        nodes, {"x": randn(300)}, ["y"], {"late": randn(300), "early": randn(1, 300)}
    )
    source = tmp_path / "m.onnx"
    onnx.save(model, source, save_as_external_data=True, all_tensors_to_one_file=False)
    tenon("package", source, "-o", tmp_path / "m.tenon")
    joined = b"".join((tmp_path / name).read_bytes() for name in ("m.onnx", "early", "late"))
    assert tenon_json("verify", tmp_path / "m.tenon")["source_sha256"] == sha256(joined).hex()


METIS = ("--target", "metis", "--dim", "batch=1")
CALIBRATE = ("--calibrate", DIGITS / "calibration.npz")


@pytest.mark.parametrize("flags", [("--dim", "batch=1..4", *CALIBRATE), (*METIS, *CALIBRATE)])
def test_sealing_again_changes_nothing_but_the_seal(flags, keys, tmp_path):
    plain, direct, again = (tmp_path / name for name in ("plain", "direct", "again"))
    sealing = ("--compress", "--sign", keys[0])
    tenon("package", DIGITS / "model.onnx", *flags, "-o", plain)
    tenon("package", DIGITS / "model.onnx", *sealing, *flags, "-o", direct)
    assert tenon_json("package", plain, *sealing, "-o", again)["quantized"]
    assert tenon_json("verify", again, "--key", keys[1])["compressed"]
    for sealed in (direct, again):
        tenon("package", sealed, "-o", tmp_path / "back")
        assert (tmp_path / "back").read_bytes() == plain.read_bytes()


def test_compiling_again_drops_no_partition_unasked(tmp_path):
    tenon("package", DIGITS / "model.onnx", *METIS, "-o", tmp_path / "first")
    again = ("package", tmp_path / "first", *CALIBRATE, "-o", tmp_path / "second")
    assert "--target metis" in tenon(*again, ok=2).stderr
    assert tenon_json(*again, "--target", "metis")["target"] == "metis"


def test_bounds_travel_with_the_package(package, tmp_path):
    np.save(tmp_path / "x.npy", randn(5, 600))
    message = tenon("run", package("--dim", "batch=1..4"), "-i", tmp_path / "x.npy", ok=2).stderr
    assert "batch" in message


def test_equal_weights_are_stored_once(package):
    nodes = [node("MatMul", "x w", "y"), node("Neg", "x", "n"), node("MatMul", "n v", "z")]
    nearly = WEIGHTS["w"].copy()
    nearly[300, 0] += 1
    sizes = []
    for other in (WEIGHTS["w"], nearly):
        model = make_model(nodes, FEEDS, ["y", "z"], {"w": WEIGHTS["w"], "v": other})
        path = package(model=model)
        assert_close(run_tenon(path, FEEDS), run_ort(model, FEEDS))
        sizes.append(round(path.stat().st_size / other.nbytes))
    assert sizes == [1, 2]


def test_compression(package):
    plain, compressed = package(name="plain"), package("--compress")
    assert compressed.stat().st_size < 0.87 * plain.stat().st_size
    assert_close(run_tenon(compressed, FEEDS), run_tenon(plain, FEEDS), rtol=0, atol=0)
    assert (
        "--max-decompressed"
        in tenon("run", compressed, "--max-decompressed", "1M", ok=(1, 2)).stderr
    )


def test_a_package_converts_back_to_onnx(package, tmp_path):
    tenon("convert", package("--compress"), "-o", tmp_path / "back.onnx", "--opset", 17)
    assert_close(run_ort(tmp_path / "back.onnx", FEEDS), run_ort(MODEL, FEEDS))


# ---- Signatures ----


def test_keygen_makes_a_private_key_that_openssl_reads(keys):
    private, public = keys
    assert private.stat().st_mode & 0o777 == 0o600
    assert openssl("pkey", "-in", private, "-pubout") == public.read_bytes()


@pytest.mark.parametrize("kept", [0, 1])
def test_keygen_overwrites_nothing(keys, kept, tmp_path):
    before = keys[kept].read_bytes()
    keys[1 - kept].unlink()
    assert "never overwritten" in tenon("keygen", "-o", keys[0], ok=2).stderr
    assert list(tmp_path.iterdir()) == [keys[kept]]
    assert keys[kept].read_bytes() == before


def test_the_signature_is_openssl_s_over_the_documented_message(package, tmp_path):
    private, message = tmp_path / "theirs.pem", tmp_path / "message"
    openssl("genpkey", "-algorithm", "ed25519", "-out", private)
    data = package("--sign", private).read_bytes()
    message.write_bytes(b"tenon package 1\0" + content_digest(data))
    assert (
        openssl("pkeyutl", "-sign", "-rawin", "-inkey", private, "-in", message) == data[SIGNATURE]
    )


@pytest.mark.parametrize("command", ["verify", "run", "inspect"])
def test_a_key_is_checked_before_anything_is_parsed(command, package, keys, tmp_path):
    private, public = keys
    tenon("keygen", "-o", tmp_path / "other.pem")
    signed = package("--sign", private)
    tenon(command, signed, "--key", public)

    for path, cause in [
        (signed, "changed after signing"),
        (package(name="unsigned"), "not signed"),
        (package("--sign", tmp_path / "other.pem", name="other"), "another key"),
    ]:
        data = path.read_bytes()
        path.write_bytes(resealed(data[:HEADER] + b"\xff" * (len(data) - HEADER)))
        assert "manifest is damaged" in tenon(command, path, ok=2).stderr
        assert cause in tenon(command, path, "--key", public, ok=1).stderr


def test_a_key_refuses_a_bare_model(keys, tmp_path):
    assert (
        "no signature" in tenon("run", save(MODEL, tmp_path / "m"), "--key", keys[1], ok=1).stderr
    )


def test_wrong_keys_are_explained(package, keys, tmp_path):
    private, public = keys
    locked, curve = tmp_path / "locked.pem", tmp_path / "curve.pem"
    openssl("pkey", "-in", private, "-aes128", "-passout", "pass:secret", "-out", locked)
    openssl("genpkey", "-algorithm", "x25519", "-out", curve)
    path = package("--sign", private)
    assert "is a private key" in tenon("verify", path, "--key", private, ok=2).stderr
    for key, cause in [
        (public, "is a public key"),
        (locked, "passphrase"),
        (curve, "not an Ed25519"),
    ]:
        assert (
            cause
            in tenon("package", tmp_path / "model.onnx", "-o", path, "--sign", key, ok=2).stderr
        )
    tenon("verify", path, "--key", public)
