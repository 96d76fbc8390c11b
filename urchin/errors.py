"""The error for what a user can put right."""


class UrchinError(ValueError):
    """A problem with a user's files, options or machine. Its message names the place, the cause and the remedy.

    The command line prints it without a traceback.
    """


class DivergedError(UrchinError):
    """The training loss stopped being finite."""
