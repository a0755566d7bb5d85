"""Why a model cannot be read or written."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class UnreadableError(ValueError):
    """A refusal to load. Its message completes a sentence that begins with the name of the file."""


class UnstorableError(TypeError):
    """A value that only a pickle can hold."""


def require(condition: object, fault: str) -> None:
    """Refuse a file whose checksums are right but whose contents are not a model."""
    if not condition:
        refuse(fault)


def refuse(fault: str) -> NoReturn:
    """Refuse such a file outright."""
    raise UnreadableError(f"has been altered, and is not a valid model: {fault}.")


def refuse_unknown(thing: str) -> NoReturn:
    """Refuse something that a later release may have added. Skipping it could change the predictions."""
    raise UnreadableError(
        f"holds {thing}, which this release does not know. It is from a newer release, or has been altered. "
        "Upgrade fastforest."
    )


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Turn each way in which stored data can be wrong into a ValueError about `subject`."""
    try:
        yield
    except UnreadableError as error:
        raise ValueError(f"{subject} {error}") from None
    # The trees, the schema, the parameter checks and NumPy each refuse in their own words.
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{subject} has been altered, or is from a newer release: {error!s:.500}") from error
