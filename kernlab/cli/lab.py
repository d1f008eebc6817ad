"""`kernlab lab`: open the tutorials in JupyterLab."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from kernlab.core.errors import InputError, require
from kernlab.core.examples import NOTEBOOKS
from kernlab.core.notices import notify

TOUR = "01_tour.ipynb"
DEFAULT_FOLDER = Path("kernlab-tutorials")  # Copies, so that saving one changes no checkout or install.


def copy_tutorials(folder: Path) -> list[str]:
    """Copy the tutorials that `folder` lacks, and name them. A file that exists is never touched."""
    copied = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for tutorial in sorted(NOTEBOOKS.glob("*.ipynb")):
            # Only the content: copies from a read-only install must be editable.
            with contextlib.suppress(FileExistsError), (folder / tutorial.name).open("xb") as copy:
                copy.write(tutorial.read_bytes())
                copied.append(tutorial.name)
    except OSError as error:
        cause = f"cannot hold the tutorials ({error.strerror}); name another folder: kernlab lab FOLDER"
        raise InputError(cause, str(folder)) from error
    return copied


def open_lab(folder: Path, jupyter_options: Sequence[str]) -> None:
    """Serve `folder` until interrupted, with Jupyter's own defaults of loopback and a token."""
    lab = require("jupyterlab.labapp", extra="lab", purpose="`kernlab lab`")
    if copied := copy_tutorials(folder):
        notify(f"copied {len(copied)} tutorials to {folder}")
    os.chdir(folder)
    lab.LabApp.launch_instance([f"--LabApp.default_url=/lab/tree/{TOUR}", *jupyter_options])
