"""The error that users are meant to read."""


class UserError(ValueError):
    """A mistake in what the user gave. The message names the cause and the mend.

    The command line prints it and exits 2; the service answers 422.
    """
