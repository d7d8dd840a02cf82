"""ONNX Runtime's exceptions. Each is a `benday.Error` too, and has benday's text."""

from .._native import Error

__all__ = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Error): ...


class InvalidArgument(Error): ...


class NoSuchFile(Error): ...


class NoModel(Error): ...


class EngineError(Error): ...


class RuntimeException(Error): ...


class InvalidProtobuf(Error): ...


class ModelLoaded(Error): ...


class NotImplemented(Error): ...


class InvalidGraph(Error): ...


class EPFail(Error): ...


class ModelLoadCanceled(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


# Which class ONNX Runtime raises depends on the kernel or the pass that meets the fault.
# So these are all that a program may be catching.


class ReadFailure(InvalidProtobuf, InvalidArgument, InvalidGraph, Fail):
    """The file is no model."""


class CompileFailure(InvalidGraph, NotImplemented, InvalidArgument, RuntimeException, Fail):
    """The model is unsound, or needs what benday lacks."""


class RunFailure(InvalidArgument, RuntimeException, Fail):
    """The model cannot be run on these inputs."""


class MissingInput(ValueError, Error):
    """A run lacks an input."""
