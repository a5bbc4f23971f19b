#!/usr/bin/env python3
"""Runs `gpuarray bench` and every peer on one NVIDIA GPU, and prints the tables in docs/performance.md.

    compare.py PATH/TO/gpuarray

Needs PyTorch, CuPy, JAX and nvcc. Exits with 1 if a row misses its target.
"""
import json, os, subprocess, sys, tempfile
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
NAMES = {"eager": "PyTorch", "compile": "torch.compile", "cupy": "CuPy", "jax": "JAX", "cub": "CUB"}
# The most that our time may be, over the best peer's.
TARGETS = {
    "axpy": 1.03, "black_scholes": 1.10, "add_u8": 1.03, "sum": 1.03, "squared_distance": 1.03, "argmax": 1.03,
    "mean_var": 1.03, "stencil": 1.05, "small_add": 0.60, "small_sum_to_host": 0.75,
    "row_col": 1.03, "add_transposed": 1.05, "nchw_to_nhwc": 1.05, "sum_axis0": 1.05, "sum_axis1": 1.03,
    "sum_tall_axis0": 1.00, "sum_tall_axis1": 1.05, "nearest_centre": 1.00, "softmax_rows": 1.10,
    "cumsum": 1.10, "sort": 1.20, "argsort": 1.15, "filter": 1.15, "histogram": 0.75, "gather": 1.03, "normal": 1.05,
    "matmul_f32": 1.05, "matmul_bf16": 1.05,
    "fft_rows": 1.05, "fft_columns": 1.05, "fft_long": 1.05, "fft_f64": 1.05, "rfft": 1.05, "irfft": 1.05,
    "upload": 0.40, "download": 0.50,
}
# The same for whole programs. The first four are plain loops of small steps, and the next four the same by `iterate`.
PROGRAMS = {
    "heat": 2.0, "shallow_water": 3.0, "lorenz": 10.0, "conjugate_gradient": 1.3,
    "heat_iterate": 0.6, "shallow_water_iterate": 0.5, "lorenz_iterate": 0.2, "conjugate_gradient_iterate": 0.6,
    "wave_3d": 0.6, "lattice_boltzmann": 0.95, "gaussian_blur": 0.7, "gaussian_blur_correlate": 0.7, "kmeans": 0.4,
    "matmul_4x4": 0.65, "median_filter": 0.6, "pagerank": 1.0, "group_mean_few": 0.03, "group_mean_many": 1.3,
    "median": 0.2, "top_100": 0.2, "top_16_rows": 0.25,
    "solve": 1.05, "cholesky": 1.05, "eigh": 1.05, "svd": 1.0, "solve_4x4": 0.1, "solve_32x32": 0.7, "eigh_3x3": 0.2,
    "rosenbrock_gradient": 0.95, "pair_forces": 0.8, "curve_fit": 0.7, "classifier": 0.9,
}
# The most milliseconds that a program's first run, with empty caches, may take beyond a later one, unless it loads a library.
FIRST_RUN, IN_LIBRARIES = 300, ("solve", "cholesky", "eigh", "svd", "classifier")
# The most that a kernel in Rust may take, over the same in CUDA C.
KERNELS = {"tiled_transpose": 1.15, "tiled_nbody": 1.15}
# The most microseconds that these may take through CUDA.
FIRST_CALLS = {"first_call": 100_000, "first_call_cached": 5_000}
# The most that our OpenCL time may be, over our CUDA time. It is 1.10 for the other rows.
OPENCL = {"small_add": 2.5, "small_sum_to_host": 2.5, "upload": 1.6, "download": 1.6}
OPENCL |= dict.fromkeys(["cumsum", "sort", "argsort", "filter", "histogram", "gather", "normal"], 1.6)
# It has no target where it cannot use the same library.
OPENCL |= {row: float("inf") for row in TARGETS if "matmul" in row or "fft" in row}


def report(*command, env=None):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout)


def first_run(row):
    """The milliseconds that a row's first run takes beyond a later one, in a new process that caches nothing."""
    uncached = os.environ | {"GPUARRAY_CACHE_DIR": os.devnull, "CUDA_CACHE_DISABLE": "1"}
    found = report(sys.argv[1], "bench", "--json", "--device", "cuda", f"={row}", env=uncached)["rows"][-1]
    return (found["first_run_microseconds"] - found["microseconds"]) / 1000


ours = {device: report(sys.argv[1], "bench", "--json", "--device", device) for device in ("cuda", "opencl")}
cuda, opencl = ({row["name"]: row for row in run["rows"]} for run in ours.values())
peers = {}
for peer in ("eager", "compile", "cupy", "jax"):
    peers |= report(sys.executable, PEERS / "peers.py", peer, *TARGETS)
with tempfile.TemporaryDirectory() as folder:
    subprocess.run(["nvcc", "-O3", "-arch=native", PEERS / "cub.cu", "-o", Path(folder, "cub")], check=True)
    peers |= report(Path(folder, "cub"))

programs = {}
for peer in ("torch", "cupy", "jax"):
    programs |= report(sys.executable, PEERS / "programs.py", peer, *PROGRAMS)

print(f"{ours['cuda']['model']}; {ours['cuda']['driver']}; copy {cuda['copy']['microseconds']:.0f} us\n")
print("| Program | CUDA | OpenCL | PyTorch | CuPy | JAX | CUDA / best | Target | First run |\n|---" + "|--:" * 8 + "|")
missed = []
for row, target in PROGRAMS.items():
    times = [run[row]["microseconds"] / 1000 for run in (cuda, opencl)]
    times += [theirs.get(row.removesuffix("_iterate").removesuffix("_correlate")) for theirs in programs.values()]
    ratio, first = times[0] / min(filter(None, times[2:])), first_run(row)
    print(f"| `{row}` | {' | '.join(f'{ms:.3g}' if ms else '' for ms in times)} | {ratio:.2f} | {target:.2f} | {first:.0f} |")
    missed += [row] * (ratio > target) + [f"the first run of {row}"] * (first > FIRST_RUN and row not in IN_LIBRARIES)
print()
print("| Row | CUDA | OpenCL | " + " | ".join(NAMES.values()) + " | CUDA / best | Target |")
print("|---" + "|--:" * (len(NAMES) + 4) + "|")
peers["eager"].pop("first_call", None)  # PyTorch alone compiles nothing
for row in [*TARGETS, "upload_pinned", "download_pinned", *FIRST_CALLS]:
    ours_us, opencl_us = cuda[row]["microseconds"], opencl[row]["microseconds"]
    theirs = [peers[peer].get(row) for peer in NAMES]
    cells = ["" if not us else f"{us:.1f}" if us < 100 else f"{us:,.0f}" for us in (ours_us, opencl_us, *theirs)]
    if row in TARGETS:
        ratio = ours_us / min(filter(None, theirs))
        cells += [f"{ratio:.2f}", f"{TARGETS[row]:.2f}"]
        missed += [row] * (ratio > TARGETS[row]) + [f"{row} on OpenCL"] * (opencl_us / ours_us > OPENCL.get(row, 1.10))
    else:
        cells += ["", f"{FIRST_CALLS[row]:,} us" if row in FIRST_CALLS else ""]
        missed += [row] * (ours_us > FIRST_CALLS.get(row, ours_us))
    print(f"| `{row}` | {' | '.join(cells)} |")
print("\n| Kernel | `#[kernel]`, CUDA | OpenCL | CUDA C | CUDA / CUDA C | Target |\n|---" + "|--:" * 5 + "|")
for row, target in KERNELS.items():
    times = [run[name]["microseconds"] for run, name in ((cuda, row), (opencl, row), (cuda, f"{row}_c"))]
    print(f"| `{row}` | {' | '.join(f'{us:,.0f}' for us in times)} | {times[0] / times[2]:.2f} | {target:.2f} |")
    missed += [row] * (times[0] / times[2] > target)
sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
