"""Measures training events per second, beside plain PyTorch under `torch.compile`, on one GPU in one run.

    KERAS_BACKEND=jax python -m scripts.gpu_speed

All workers compile at the same time. They are then timed one after another, while the others wait.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from scripts.gpu_speed.cases import CASES, READY

# The worker's module and its variant, by column.
COLUMNS = {
    "float": ("ours", "float"),
    "quantized": ("ours", "quantized"),
    "8-seeds": ("ours", "8"),
    "torch": ("pytorch", "default"),
    "torch-cuda-graphs": ("pytorch", "reduce-overhead"),
}
# The workers share the GPU's memory and the host's cores.
ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "4"}


def start_worker(case: str, column: str, fraction: float) -> subprocess.Popen[str]:
    module, variant = COLUMNS[column]
    command = [sys.executable, "-m", f"scripts.gpu_speed.{module}", case, variant, str(fraction)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT | dict(os.environ)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--fraction", type=float, default=1.0, help="of each case's events, for slow devices")
    parser.add_argument("--out", type=Path, help="a JSON file for every repeat's rate and the compilation times")
    options = parser.parse_args()
    results = {}
    with ExitStack() as stack:
        workers = {
            f"{case} {column}": stack.enter_context(start_worker(case, column, options.fraction))
            for case in options.cases
            for column in options.columns
        }
        ready = {name: worker for name, worker in workers.items() if worker.stdout and f"{READY}\n" in worker.stdout}
        for name, worker in ready.items():
            output, _ = worker.communicate("\n")
            if not worker.returncode:
                results[name] = result = json.loads(output.splitlines()[-1])
                spread = f"{min(result['rates']):,.0f} to {max(result['rates']):,.0f}"
                print(f"{name:<32} {result['rate']:>12,.1f} events/s ({spread}), {result['device']}", flush=True)
    if options.out:
        options.out.write_text(json.dumps(results, indent=1))
    if failed := workers.keys() - results.keys():
        sys.exit(f"These workers failed: {', '.join(sorted(failed))}.")


if __name__ == "__main__":
    main()
