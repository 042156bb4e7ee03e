"""The errors that a host shows to the user."""


class EngineError(Exception):
    """A job failed. The message names the cause and the remedy."""


class EngineNotFoundError(EngineError):
    """No engine is configured, or the configured one does not exist. Each host adds its own remedy."""


class Cancelled(EngineError):
    """The user cancelled the job."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
