"""python -m benchmarks.contenders MODULE NAME SIZE: one round for each line read, and its seconds."""

import sys
from importlib import import_module

module, name, size = sys.argv[1:]
rounds = getattr(import_module(f"benchmarks.contenders.{module}"), name)(int(size))
print("ready", flush=True)
for _ in sys.stdin:
    print(next(rounds), flush=True)
