"""Run every benchmark, each in a process of its own."""

import pkgutil
import subprocess
import sys
from pathlib import Path

from scenarios.benchmarks.harness import make_parser

HERE = Path(__file__).parent
NAMES = [
    module.name
    for module in pkgutil.iter_modules([HERE])
    if module.name not in ("__main__", "harness")
]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    flags = ["--data", str(options.data), "--threads", str(options.threads)]
    failed = []
    for name in options.only:
        print(f"\n# {name}", flush=True)
        command = [sys.executable, "-m", f"scenarios.benchmarks.{name}", *flags]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    sys.exit(f"These benchmarks failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
