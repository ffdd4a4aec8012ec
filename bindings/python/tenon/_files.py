"""Where the compiled library and program are, and what to install if they cannot be loaded."""

import os
import re
import sys

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_LIBRARY = "libtenon.dylib" if sys.platform == "darwin" else "libtenon.so"

# For each library, its Debian and its Homebrew package.
_SYSTEM_PACKAGES = {
    "crypto": ("libssl-dev", "openssl"),
    "jpeg": ("libjpeg-dev", "jpeg-turbo"),
    "microhttpd": ("libmicrohttpd-dev", "libmicrohttpd"),
    "png16": ("libpng-dev", "libpng"),
    "yajl": ("libyajl-dev", "yajl"),
    "yaml": ("libyaml-dev", "libyaml"),
    "zip": ("libzip-dev", "libzip"),
    "zstd": ("libzstd-dev", "zstd"),
}


def _find(name: str) -> str:
    """Looks in an installed package, and otherwise in the build folder of a checkout."""
    installed = os.path.join(_PACKAGE, "native", name)
    built = os.path.normpath(os.path.join(_PACKAGE, "../../../build", name))
    return built if os.path.exists(built) and not os.path.exists(installed) else installed


def library_path() -> str:
    return os.environ.get("TENON_LIBRARY") or _find(_LIBRARY)


def glue_path() -> str:
    return _find("libtenon_python.so")


def program_path() -> str:
    return _find("tenon")


def explain(loader_message: str) -> str:
    """Adds to the dynamic loader's complaint the package that would answer it."""
    for name, (debian, homebrew) in _SYSTEM_PACKAGES.items():
        if re.search(rf"\blib{name}[.-]", loader_message):
            return (
                f"tenon needs the system library lib{name} ({loader_message.strip()}).\n"
                f"  Debian or Ubuntu: sudo apt-get install {debian}\n"
                f"  Homebrew:         brew install {homebrew}"
            )
    return f"cannot load tenon's compiled part ({loader_message.strip()}); reinstall tenon-onnx"
