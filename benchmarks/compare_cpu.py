#!/usr/bin/env python3
"""Runs whole programs on the CPU backend and in NumPy with SciPy, and prints the table in docs/performance.md.

    compare_cpu.py PATH/TO/gpuarray

Exits with 1 if a target is missed.
"""
import json, statistics, subprocess, sys
from pathlib import Path

PROGRAMS = "heat shallow_water lorenz conjugate_gradient wave_3d lattice_boltzmann gaussian_blur kmeans matmul_4x4 pagerank".split()
OPERATIONS = "matrix_vector vector_matrix sort".split()
# The most that our time may be over NumPy's: in the programs' geometric mean, and in any program.
MEAN, WORST = 0.5, 1.5


def report(*command):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout)


print("| Program | `cpu` | NumPy | `cpu` / NumPy |\n|---|--:|--:|--:|")
ratios = {}
for name in PROGRAMS + OPERATIONS:
    ours = report(sys.argv[1], "bench", "--json", "--device", "cpu", f"={name}")["rows"][-1]["microseconds"] / 1000
    theirs = report(sys.executable, Path(__file__).parent / "peers/programs.py", "numpy", name)["numpy"][name]
    ratios[name] = ours / theirs
    print(f"| `{name}` | {ours:,.1f} | {theirs:,.1f} | {ratios[name]:.2f} |", flush=True)
mean = statistics.geometric_mean(ratios[name] for name in PROGRAMS)
print(f"\nThe geometric mean of the programs is {mean:.2f}.")
missed = [name for name in PROGRAMS if ratios[name] > WORST] + ["the mean"] * (mean > MEAN)
sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
