"""The errors that are meant for the user."""


class Refusal(Exception):
    """Says what is wrong, where, and what to do.

    Prefect stores `str(refusal)`, so the message holds no student data. Rows, ids and cell values go
    in `details`, which only the command line prints.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details

    def in_full(self) -> str:
        return f"{self.details}\n{self}".strip()


class Fault(Refusal):
    """Says nothing against the input, so the run is not recorded as rejected."""


class Damage(Fault):
    """A stored file is missing, or is not what was written."""
