"""Time every feature through each interface: `python -m benchmarks [TOPIC ...]`."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import table

TOPICS = sorted(path.stem.removeprefix("time_") for path in Path(__file__).parent.glob("time_*.py"))

if unknown := set(sys.argv[1:]) - set(TOPICS):
    sys.exit(f"unknown topics {sorted(unknown)}; there are: {', '.join(TOPICS)}")
for topic in sys.argv[1:] or TOPICS:
    print(f"\n### {topic}\n\n{table(import_module(f'benchmarks.time_{topic}').run())}", flush=True)
