"""The errors that users can put right. The command line prints them without a traceback."""


class KernelgenError(Exception):
    """Bad input. The message says what and where."""


class SpecError(KernelgenError):
    """A spec cannot be read, or asks for something impossible."""


class OutputError(KernelgenError):
    """A package or a report cannot be written, or not without losing someone's work."""


class StaleError(KernelgenError):
    """A package on disk is not what its spec builds."""
