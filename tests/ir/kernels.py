"""Sample dumps, and a short way to write a kernel."""

from pathlib import Path

import kernlab as kl

DUMPS = Path(__file__).with_name("dumps")
ALL = sorted([*DUMPS.glob("*.txt"), *kl.example("ir").glob("*.txt")])
HEAD = "r0: f32 = param global mut shape=NULL; r1: f32 = 0; r2: i64 = local_32_index(0)"


def text(body, head=HEAD):
    """A kernel with `; ` for its line ends. `#5` is a constant, defined above the body."""
    words = [word for word in body.replace(";", " ").split() if word.startswith("#")]
    constants = {word: f"r{900 + at}" for at, word in enumerate(dict.fromkeys(words))}
    lines = [*head.split("; "), *(f"{name}: i64 = {word[1:]}" for word, name in constants.items())]
    lines += [" ".join(constants.get(word, word) for word in line.split()) for line in body.split("; ")]
    return "\n".join(lines).replace("[ ", "[").replace(".. ", "..") + "\n\n\n"


def read(body, length=None, head=HEAD):
    return kl.read_ir(text(body, head), lengths=None if length is None else {"r0": length})


def essence(report):
    """What must not depend on how a file was saved."""
    return [
        table.drop(columns=["file", "line", "printed_range", "message"], errors="ignore").to_csv(index=False)
        for table in (report.frame, report.kernels, report.accesses, report.findings)
    ]
