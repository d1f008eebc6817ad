"""Is my GPU kernel right, is it fast, and what limits it? Answers in a notebook."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.3.0"

# The names are listed in __init__.pyi. Loading each on first use keeps the import free of pandas and Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext kernlab`; adds the `%%cuda` magic."""
    from kernlab.cli.magics import register

    register(shell)
