"""The errors a user can cause. Their text names the cause and the way out."""


class IoncheckError(Exception):
    """A file or a call that cannot be used. Commands print it and exit with status 2."""


class NotCheckable(IoncheckError):
    """One beam or field gets no number. It becomes `not_checked` and the others go on."""
