"""Execute tutorials in place, and keep only outputs that show with no kernel running.

python tools/run_notebooks.py [NOTEBOOK ...]
"""

import base64
import io
import os
import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
PNG = re.compile(r"iVBORw0KGgo[A-Za-z0-9+/=]+")  # In base64, as an output or inside a widget's HTML.


def shrunk(match):
    """A PNG with a palette, which takes a fifth of the space."""
    smaller = io.BytesIO()
    Image.open(io.BytesIO(base64.b64decode(match[0]))).quantize().save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def run(path):
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, kernel_name="python3", record_timing=False, store_widget_state=False)
    client.execute(cwd=path.parent)
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for position, cell in enumerate(notebook.cells):
        cell.id = f"cell-{position}"
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    path.write_text(PNG.sub(shrunk, nbformat.writes(notebook)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    os.environ["KERNLAB_QUIET"] = "1"
    for name in sys.argv[1:] or sorted(NOTEBOOKS.glob("*.ipynb")):
        run(Path(name))
