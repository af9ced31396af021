"""The logging of placement, as in tf.debugging."""

from tessera._context import native


def get_log_device_placement() -> bool:
    """Whether each op's device is written to standard error."""
    return native().log_placement


def set_log_device_placement(enabled: bool) -> None:
    """Turns the logging of each op's device on or off. This is allowed at any time."""
    native().log_placement = bool(enabled)
