"""The exceptions, under the names of tf.errors. A message names the cause and the remedy."""

import contextlib
from collections.abc import Iterator


class OpError(Exception):
    """The base of all that follow. `error_code` is Abseil's and gRPC's number."""

    error_code = 2

    @property
    def message(self) -> str:
        return str(self)


class CancelledError(OpError):
    """The context was destroyed while a collective waited."""

    error_code = 1


class UnknownError(OpError):
    """No other type fits."""


class InvalidArgumentError(OpError):
    """A bad shape, dtype, axis, index or file."""

    error_code = 3


class DeadlineExceededError(OpError):
    """A member of a collective, or a rank of a job, did not come in time."""

    error_code = 4


class NotFoundError(OpError):
    """An unknown op or file."""

    error_code = 5


class AlreadyExistsError(OpError):
    """A name is taken."""

    error_code = 6


class PermissionDeniedError(OpError):
    """A file may not be read or written."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """A slice or its device is full."""

    error_code = 8


class FailedPreconditionError(OpError):
    """The state forbids the call."""

    error_code = 9


class AbortedError(OpError):
    """The group of a collective was aborted."""

    error_code = 10


class OutOfRangeError(OpError):
    """A value has left its range."""

    error_code = 11


class UnimplementedError(OpError):
    """The device or the model needs what tessera lacks."""

    error_code = 12


class InternalError(OpError):
    """CUDA has failed, or members of a collective state different group sizes."""

    error_code = 13


class UnavailableError(OpError):
    """A peer is lost, or a library cannot be loaded."""

    error_code = 14


class DataLossError(OpError):
    """A file is damaged."""

    error_code = 15


_BY_CODE = {error.error_code: error for error in OpError.__subclasses__()}


class UnknownDeviceError(InvalidArgumentError, RuntimeError, ValueError):
    """No device has that name. TensorFlow raises one of three types, so this is all three."""


def _from_status(code: int, text: bytes) -> OpError:
    message = text.decode(errors="replace")
    if message.startswith("No CPU is visible"):
        return NotFoundError(message)
    names_no_device = code in (3, 5) and "unknown device" in message
    return (UnknownDeviceError if names_no_device else _BY_CODE.get(code, UnknownError))(message)


@contextlib.contextmanager
def _as_configuration() -> Iterator[None]:
    """Raises ValueError and RuntimeError instead, as TensorFlow's config functions do."""
    try:
        yield
    except UnknownDeviceError:
        raise
    except InvalidArgumentError as error:
        raise ValueError(error.message) from None
    except FailedPreconditionError as error:
        raise RuntimeError(error.message) from None
