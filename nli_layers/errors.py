"""The error for mistakes that the user can mend."""


class InputError(ValueError):
    """A file, folder or setting is at fault. The apps print the message without a traceback."""
