"""Drive `kernlab lab` in Chromium."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time

import nbformat

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PATIENCE_S = 240


def _settings(dark):
    return {
        "apputils-extension/themes": {"theme": "JupyterLab Dark" if dark else "JupyterLab Light"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "docmanager-extension/plugin": {"autosave": False},
    }


def _listening_address(log):
    """The address in the server's log, once it takes connections: it is printed a moment before that."""
    if printed := re.search(r"http://127\.0\.0\.1:(\d+)/\S*token=\w+", log.read_text()):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(printed[1]))) == 0:
                return printed[0]
    return None


@contextlib.contextmanager
def serve(folder, home, dark=False):
    """Run `kernlab lab FOLDER` with settings of its own, and yield the address that it prints."""
    for name, values in _settings(dark).items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    environment = os.environ | {place: str(home / place.lower()) for place in places}
    environment["JUPYTERLAB_SETTINGS_DIR"] = str(home / "settings")
    command = [sys.executable, "-m", "kernlab", "lab", str(folder), "--no-browser", "--port=0"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + _PATIENCE_S
        while not (address := _listening_address(log)):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address
    finally:
        server.terminate()
        server.wait(60)


def write_notebook(path, cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = list(map(nbformat.v4.new_code_cell, cells))
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)


@contextlib.contextmanager
def browse(address, width=1024, height=1000, scale=1):
    """Yield a Playwright page with the tour open."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
        page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        page.set_default_timeout(_PATIENCE_S * 1000)
        page.on("dialog", lambda dialog: dialog.accept())  # Leaving a page with unsaved changes.
        page.goto(address)
        _wait_for_notebook(page)
        yield page
        browser.close()


def _wait_for_notebook(page):
    page.wait_for_function("() => window.jupyterapp?.shell.currentWidget?.context?.isReady")
    page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")


def reload(page):
    page.reload()
    _wait_for_notebook(page)


def close_notebook(page):
    """Without asking whether to save it."""
    page.evaluate("() => jupyterapp.shell.currentWidget.dispose()")


def command(page, name, **arguments):
    """Run one of JupyterLab's commands, and wait for it."""
    page.evaluate(
        "async ([name, given]) => { await jupyterapp.commands.execute(name, given) }", [name, arguments]
    )


def session(page, call):
    """Call a method of the open notebook's session, such as `restartKernel()`, and wait for it."""
    page.evaluate(f"async () => {{ await jupyterapp.shell.currentWidget.sessionContext.{call} }}")


def run_all(page):
    session(page, "ready")
    command(page, "notebook:run-all-cells")


def start_all(page):
    """Like `run_all`, but does not wait for the cells."""
    session(page, "ready")
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
