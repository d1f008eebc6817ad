"""Progress in a terminal and in a pipe. The browser's tests have it in a notebook."""

import io
import sys

import numba
import pytest

from kernlab.core import jit, notices


class Terminal(io.StringIO):
    def isatty(self):
        return True


def said_while_working(monkeypatch, stderr):
    def double(x):
        return 2 * x

    double.__module__ = f"{jit.__name__}_test"  # The notice is only for kernlab's own loops.
    monkeypatch.setenv("KERNLAB_QUIET", "0")
    monkeypatch.setattr(notices, "_DELAY_S", 0)
    monkeypatch.setattr(sys, "stderr", stderr)
    assert numba.njit(double)(2) == 4
    assert list(notices.progress(range(3), "counting", unit="step")) == [0, 1, 2]
    return stderr.getvalue()


def test_a_pipe_gets_no_progress(monkeypatch):
    assert not said_while_working(monkeypatch, io.StringIO())


def test_a_terminals_line_is_wiped(monkeypatch):
    said = said_while_working(monkeypatch, Terminal())
    assert "compiling for this machine" in said and "counting" in said
    assert "\n" not in said and said.rstrip("\r").rpartition("\r")[2].isspace()


@pytest.mark.parametrize(("quiet", "said"), [("0", "kernlab: skipped a.txt\n"), ("1", "")])
def test_a_notice_stays(monkeypatch, capsys, quiet, said):
    monkeypatch.setenv("KERNLAB_QUIET", quiet)
    notices.notify("skipped a.txt")
    assert capsys.readouterr().err == said
