"""What the benchmark modules share. Each has `run()`, which yields a `Row` per measurement."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

from kernlab.core.timing import measure, wall_clock


class Row(NamedTuple):
    feature: str
    interface: str  # function, display, widget step or command line
    input: str
    ours_ms: float
    peer: str = ""
    peer_ms: float | None = None


def cpu_clock(run, calls):
    """Milliseconds of all threads and child processes. Other work on the machine changes it far less."""
    import resource  # Windows has none.

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    for _ in range(calls):
        run()
    return (now() - start) * 1e3


def clock(run, calls=1):
    """Wall time; or CPU time, if `BENCHMARK_CPU_TIME` is set."""
    return (cpu_clock if os.environ.get("BENCHMARK_CPU_TIME") else wall_clock)(run, calls)


def timed(feature, interface, input, ours, peer_name="", peer=None, samples=5):
    """Median times of kernlab and its peer, taken in turns in this process."""
    jobs = [ours, peer] if peer else [ours]
    timings = measure(jobs, clock=clock, min_samples=samples, budget_s=0.3, warmup_s=0.01)
    return Row(
        feature, interface, input, timings[0].median_ms, peer_name, timings[1].median_ms if peer else None
    )


def stepper(control, values):
    """A callable that moves a widget's control to its next value."""
    values = list(values)

    def step():
        values.append(values.pop(0))
        control.value = values[0]

    return step


def pyplot_step(draw, size=(9, 3)):
    """What one step costs under `interact`: a new pyplot figure, encoded as the inline backend does."""
    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt
    from IPython.core.pylabtools import print_figure

    def step():
        figure = plt.figure(figsize=size)
        draw(figure)
        print_figure(figure, "png")
        plt.close(figure)

    return step


def python(*arguments, **environment):
    """A callable that runs a new interpreter; `python("-m", "kernlab", ...)` is the command line."""
    command = [sys.executable, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
    return lambda: subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def table(rows):
    lines = [
        "| Feature | Interface | Input | kernlab, ms | Peer | Peer, ms | Ratio |",
        "|---|---|---|--:|---|--:|--:|",
    ]
    for row in rows:
        cells = [row.feature, row.interface, row.input, _ms(row.ours_ms), "", "", ""]
        if row.peer_ms:
            cells[-3:] = row.peer, _ms(row.peer_ms), f"{_ratio(row.peer_ms / row.ours_ms)}×"
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _ms(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _ratio(value):
    return f"{value:.1f}" if value >= 0.1 else f"{value:.2f}"
