"""tenon.h in ctypes, which releases the GIL around every call."""

import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

from . import _files

TENSOR, SEQUENCE, NONE, MAP = range(4)


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 4096))


class String(ctypes.Structure):
    _fields_ = (("bytes", c_char_p), ("length", c_size_t))


class Array(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("kind", c_int),
    )


NO_DEFAULT, DEFAULT_OVERRIDABLE, DEFAULT_FROZEN, DEFAULT_CONSTANT = range(4)


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
        ("least", POINTER(c_int64)),
        ("most", POINTER(c_int64)),
        ("is_sequence", c_bool),
        ("is_optional", c_bool),
        ("default_kind", c_int),
        ("key_dtype", c_int),
        ("keys", POINTER(Array)),
    )


class Step(ctypes.Structure):
    """Only its first members."""

    _fields_ = (
        *((name, c_char_p) for name in ("name", "op", "part")),
        *((name, ctypes.c_double) for name in ("start_ms", "time_ms")),
    )


class Source(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("bytes", c_char_p), ("size", c_size_t))


_HANDLE, _OUT, _ERROR = c_void_p, POINTER(c_void_p), POINTER(Error)
_ARRAY, _SOURCE = POINTER(Array), POINTER(Source)

NOTE_FN = CFUNCTYPE(None, c_void_p, c_char_p)
POLL_FN = CFUNCTYPE(c_bool, c_void_p)
STEP_FN = CFUNCTYPE(c_bool, c_void_p, POINTER(Step))
CUSTOM_FN = CFUNCTYPE(c_int, c_void_p, _HANDLE, _ERROR)
SAMPLE_FN = CFUNCTYPE(c_int, c_void_p, _HANDLE, c_size_t, _ARRAY, POINTER(c_int64), _ERROR)

# The result's type, then those of the parameters.
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "tn_version": (c_char_p,),
    "tn_dtype_size": (c_size_t, c_int),
    "tn_array_convert": (c_int, _ARRAY, _ARRAY, _ERROR),
    "tn_options_create": (_HANDLE,),
    "tn_options_free": (None, _HANDLE),
    "tn_options_set": (c_int, _HANDLE, c_char_p, c_char_p, _ERROR),
    "tn_options_on_note": (None, _HANDLE, NOTE_FN, c_void_p),
    "tn_options_on_poll": (None, _HANDLE, POLL_FN, c_void_p),
    "tn_options_set_samples": (None, _HANDLE, c_size_t, SAMPLE_FN, c_void_p),
    "tn_options_add_operator": (
        *(c_int, _HANDLE, c_char_p, c_char_p),
        *(CUSTOM_FN, CUSTOM_FN, c_void_p, _ERROR),
    ),
    "tn_model_open": (c_int, c_char_p, _HANDLE, _OUT, _ERROR),
    "tn_model_open_memory": (c_int, c_char_p, c_size_t, _HANDLE, _OUT, _ERROR),
    "tn_model_free": (None, _HANDLE),
    "tn_model_input_count": (c_size_t, _HANDLE),
    "tn_model_output_count": (c_size_t, _HANDLE),
    "tn_model_default_count": (c_size_t, _HANDLE),
    "tn_model_default": (POINTER(Port), _HANDLE, c_size_t),
    "tn_model_input": (POINTER(Port), _HANDLE, c_size_t),
    "tn_model_output": (POINTER(Port), _HANDLE, c_size_t),
    "tn_model_property": (c_char_p, _HANDLE, c_char_p),
    "tn_session_create": (c_int, _HANDLE, _HANDLE, _OUT, _ERROR),
    "tn_session_free": (None, _HANDLE),
    "tn_session_observe": (None, _HANDLE, STEP_FN, c_void_p),
    "tn_session_output": (_ARRAY, _HANDLE, c_size_t),
    "tn_session_cancel": (None, _HANDLE),
    "tn_session_withdraw_cancel": (None, _HANDLE),
    "tn_session_on_poll": (None, _HANDLE, POLL_FN, c_void_p),
    "tn_custom_input": (_ARRAY, _HANDLE, c_size_t),
    "tn_custom_onnx": (c_void_p, _HANDLE, POINTER(c_size_t)),
    "tn_custom_set_output": (
        *(c_int, _HANDLE, c_size_t, c_int, c_int),
        *(POINTER(c_int64), _OUT, _ERROR),
    ),
    "tn_report_content": (c_void_p, _HANDLE, POINTER(c_size_t)),
    "tn_report_passed": (c_bool, _HANDLE),
    "tn_report_free": (None, _HANDLE),
    "tn_inspect": (c_int, _SOURCE, _HANDLE, _OUT, _ERROR),
    "tn_check": (c_int, _SOURCE, c_size_t, _HANDLE, _OUT, _ERROR),
    "tn_convert": (c_int, _SOURCE, c_char_p, _HANDLE, _OUT, _ERROR),
    "tn_split": (c_int, _SOURCE, c_char_p, _HANDLE, _OUT, _ERROR),
    "tn_package": (c_int, _SOURCE, c_char_p, _HANDLE, _OUT, _ERROR),
    "tn_verify": (c_int, _SOURCE, _HANDLE, _OUT, _ERROR),
    "tn_compare": (c_int, _SOURCE, _SOURCE, _HANDLE, _OUT, _ERROR),
    "tn_keygen": (c_int, c_char_p, c_char_p, _ERROR),
}


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(_files.library_path())
    except OSError as error:
        raise ImportError(_files.explain(str(error))) from None
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded
