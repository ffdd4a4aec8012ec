"""One exception for each way in which the library can fail, and the class of its notes."""


class TenonError(RuntimeError):
    """The base of all of tenon's errors."""


class ArgumentError(TenonError, ValueError):
    """A wrong call or wrong data; ONNX Runtime's InvalidArgument."""


class InvalidArgumentError(ArgumentError):
    """A wrong call or option."""


class FileError(TenonError, OSError):
    """A file cannot be read or written."""


class InvalidModelError(TenonError):
    """A model or a target file is malformed."""


class InvalidInputError(ArgumentError):
    """The data given to a run does not suit the model."""


class UnsupportedError(TenonError, NotImplementedError):
    """The model is valid, but cannot run on or fit the target."""


class CorruptError(TenonError):
    """A package's seal does not match."""


class UntrustedError(TenonError):
    """A package is not signed by the given key."""


class LimitError(TenonError):
    """A limit was exceeded; the message names it."""


class OutOfMemoryError(TenonError, MemoryError):
    """The system has no more memory to give."""


class CancelledError(TenonError):
    """The run was stopped through its RunOptions."""


class TenonWarning(UserWarning):
    """Something that a user should know, but that is no failure."""
