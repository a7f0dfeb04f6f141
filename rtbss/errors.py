"""Failures that are meant for users."""

import importlib
from types import ModuleType


class RtbssError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the remedy."""


class ReaderGoneError(Exception):
    """The program that read our output has closed it, which is an ordinary way to end."""


def optional(module: str, extra: str) -> ModuleType:
    """Imports a package that only some features need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f'run `pip install ".[{extra}]"` in the rtbss folder, or `pip install {error.name}`'
        raise RtbssError(f"this needs {error.name}, which is not installed: {remedy}") from None
