import argparse
import platform

from loky import cpu_count

from benchmarks.measures import SECTIONS
from benchmarks.plan import Plan
from trackscore_tools.terminal import format_table

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Times real servers on synthetic steps."
)
parser.add_argument(
    "--only", action="append", choices=list(SECTIONS), help="run this section; may be repeated"
)
parser.add_argument("--workers", type=int, default=2)
parser.add_argument(
    "--quick", action="store_true", help="tiny sizes: shows that it runs, and measures nothing"
)
arguments = parser.parse_args()

plan = Plan(arguments.workers, rounds=1, shrink=32) if arguments.quick else Plan(arguments.workers)
print(f"Python {platform.python_version()}, {cpu_count()} CPUs, {plan.workers} workers")
for name in arguments.only or SECTIONS:
    print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
    print(format_table(list(SECTIONS[name](plan))), flush=True)
