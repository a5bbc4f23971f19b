#!/usr/bin/env python3
"""Times gpuarray beside its peers, and saves the figures in results.json, from which report.py writes the docs.

`programs`, `operations` and `sweep` need an NVIDIA GPU, and the first two PyTorch, CuPy, JAX and nvcc. `cpu` needs NumPy and
SciPy, and `beside-ndarray` in the folder of `gpuarray`. Exits with 1 if a target is missed.
"""
import argparse, json, os, statistics, subprocess, sys, tempfile
from collections import defaultdict
from pathlib import Path

import targets

HERE = Path(__file__).resolve().parent
PEERS, RESULTS = HERE / "peers", HERE / "results.json"
WITHOUT_TARGETS = "upload_pinned download_pinned cumsum_rows cumsum_columns sort_rows argsort_rows histogram_one_bin matmul_i32".split()


def output(*command, env=None):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout)


def bench(device, *arguments, env=None):
    return output(gpuarray, "bench", "--json", "--device", device, *arguments, env=env)


def peer_programs(peer, names):
    return output(sys.executable, PEERS / "programs.py", peer, *names)[peer]


def saved():
    return json.loads(RESULTS.read_text(encoding="utf-8"))


def save(table, machine, rows):
    if not rows:
        return
    if arguments.only and saved()[table]["machine"] == machine:
        rows = saved()[table]["rows"] | rows
    rounded = lambda value: float(f"{value:.5g}") if isinstance(value, float) else value
    rows = {name: {column: rounded(value) for column, value in row.items()} for name, row in rows.items()}
    results = saved() | {table: {"machine": machine, "rows": rows}}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


def chosen(names):
    return [name for name in names if not arguments.only or name in arguments.only]


def ratio(row, peers):
    return row["CUDA"] / min(filter(None, (row[peer] for peer in peers)))


def programs():
    """Each program runs in a new process that caches nothing, so that its first run can be timed too."""
    uncached, rows = os.environ | {"GPUARRAY_CACHE_DIR": os.devnull, "CUDA_CACHE_DISABLE": "1"}, {}
    peers = {"PyTorch": "torch", "CuPy": "cupy", "JAX": "jax"}
    for name in chosen(targets.PROGRAMS):
        run, is_ours = bench("cuda", f"={name}", env=uncached), name not in targets.IN_LIBRARIES
        later, first = (run["rows"][-1][key] / 1000 for key in ("microseconds", "first_run_microseconds"))
        opencl = bench("opencl", f"={name}")["rows"][-1]["microseconds"] / 1000 if is_ours else None
        rows[name] = {"CUDA": later, "OpenCL": opencl, **dict.fromkeys(peers), "First run": first - later if is_ours else None}
        print(name, rows[name], file=sys.stderr)
    theirs = {name: name.removesuffix("_iterate").removesuffix("_correlate") for name in rows}
    for column, peer in peers.items():
        times = peer_programs(peer, theirs.values())
        for name, row in rows.items():
            row[column] = times.get(theirs[name])
    save("programs", run["model"], rows)
    yield from (name for name, row in rows.items() if ratio(row, peers) > targets.PROGRAMS[name])
    yield from (f"the first run of {name}" for name, row in rows.items() if (row["First run"] or 0) > targets.FIRST_RUN)


def operations():
    names = chosen(["copy", *targets.OPERATIONS, *WITHOUT_TARGETS, *targets.FIRST_CALLS])
    tiled, columns = chosen(targets.KERNELS), defaultdict(dict)
    for column, device, in_c in [("CUDA", "cuda", [f"{name}_c" for name in tiled]), ("OpenCL", "opencl", [])]:
        run = bench(device, *(f"={name}" for name in names + tiled + in_c))
        columns[column] = {row["name"]: row["microseconds"] for row in run["rows"]}
    peers = {"PyTorch": "eager", "torch.compile": "compile", "CuPy": "cupy", "JAX": "jax"}
    for column, peer in peers.items():
        columns[column] = output(sys.executable, PEERS / "peers.py", peer, *chosen(targets.OPERATIONS))[peer]
    columns["PyTorch"].pop("first_call", None)  # It compiles nothing.
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["nvcc", "-O3", "-arch=native", PEERS / "cub.cu", "-o", Path(folder, "cub")], check=True)
        columns["CUB"] = output(Path(folder, "cub"))["cub"]
    rows = {name: {column: times.get(name) for column, times in columns.items()} for name in names}
    cuda, opencl = columns["CUDA"], columns["OpenCL"]
    kernels = {name: {"CUDA": cuda[name], "OpenCL": opencl[name], "CUDA C": cuda[f"{name}_c"]} for name in tiled}
    save("operations", run["model"], rows)
    save("kernels", run["model"], kernels)
    yield from (name for name in chosen(targets.OPERATIONS) if ratio(rows[name], [*peers, "CUB"]) > targets.OPERATIONS[name])
    yield from (f"{name} on OpenCL" for name in chosen(targets.OPENCL) if opencl[name] > targets.OPENCL[name] * cuda[name])
    yield from (name for name in chosen(targets.FIRST_CALLS) if cuda[name] > targets.FIRST_CALLS[name])
    yield from (name for name in tiled if ratio(kernels[name], ["CUDA C"]) > targets.KERNELS[name])


def sweep():
    run, shares = bench("cuda", "--sweep"), defaultdict(lambda: defaultdict(list))
    for case in run["cases"]:
        work, element = case["name"].split()[:2]
        shares[work][element].append(case["share_of_copy"])
    cell = lambda cases: f"{100 * statistics.median(cases):.0f} / {100 * min(cases):.0f}" if cases else None
    elements = list(shares["add"])
    save("sweep", run["model"], {work: {f"`{it}`": cell(cases[it]) for it in elements} for work, cases in shares.items()})
    slow = sum(case["share_of_copy"] < targets.SLOW_SHARE for case in run["cases"])
    yield from [f"the sweep, with {slow} slow cases"] * (slow > targets.SLOW_CASES)


def cpu():
    rows = {}
    for name in [*targets.CPU_PROGRAMS, "floyd_warshall", "sinkhorn", "spectral_flow", "matrix_vector", "vector_matrix", "sort"]:
        run = bench("cpu", f"={name}")
        rows[name] = {"gpuarray": run["rows"][-1]["microseconds"] / 1000, "NumPy": peer_programs("numpy", [name])[name]}
    save("cpu_programs", run["model"], rows)
    beside = subprocess.run([gpuarray.with_name("beside-ndarray")], stdout=subprocess.PIPE)
    tables = json.loads(beside.stdout)
    save("cpu_closures", run["model"], {name: dict(zip(["gpuarray", "Plain Rust"], times)) for name, *times in tables["closures"]})
    columns = ["gpuarray", "ndarray", "ndarray, in place"]
    save("cpu_operations", run["model"], {name: dict(zip(columns, times)) for name, *times in tables["operations"]})
    ratios = {name: rows[name]["gpuarray"] / rows[name]["NumPy"] for name in targets.CPU_PROGRAMS}
    yield from (name for name, it in ratios.items() if it > targets.CPU_WORST)
    yield from ["the mean of the programs"] * (statistics.geometric_mean(ratios.values()) > targets.CPU_MEAN)
    yield from ["a row of beside-ndarray"] * (beside.returncode != 0)


PARTS = {part.__name__: part for part in (programs, operations, sweep, cpu)}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("gpuarray", type=Path, help="the built command")
parser.add_argument("parts", nargs="+", choices=PARTS, help="what to time")
parser.add_argument("--only", nargs="+", choices=targets.PROGRAMS | targets.OPERATIONS, metavar="ROW", help="time only these programs or operations; the others keep their figures if the GPU is the same")
arguments = parser.parse_args()
gpuarray = arguments.gpuarray.resolve()
missed = [name for part in arguments.parts for name in PARTS[part]()]
sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
