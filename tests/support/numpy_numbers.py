"""NumPy's side of tests/numpy_numbers.rs: `python3 numpy_numbers.py COMMAND FOLDER`."""

import sys
from pathlib import Path

import numpy as np

FUNCTIONS = "exp log sqrt sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh".split()
rng = np.random.default_rng(16)


def histograms(folder):
    """For each type, ranges with their samples and counts. The samples lie on the edges and either side of them."""
    for name in "uint8 int32 int64 float32 float64".split():
        dtype, arrays, ranges = np.dtype(name), {}, []
        for k in range(40):
            bins = int(rng.choice([1, 3, 7, 10, 100, 257, 5000]))
            if dtype.kind == "f":
                ends = (rng.uniform(-1, 1, 2).round(rng.integers(1, 4)) * 10.0 ** rng.integers(-9, 9)).astype(dtype)
            else:
                most = min(np.iinfo(dtype).max, 10 ** int(rng.integers(1, 13)))
                ends = rng.integers(-most if dtype.kind == "i" else 0, most, 2, dtype)
            low, high = (float(end) for end in sorted(ends))
            if low == high:
                continue
            edges = np.linspace(low, high, bins + 1).astype(dtype)
            ways = np.array([-np.inf, np.inf], dtype) if dtype.kind == "f" else []
            beside = [np.nextafter(edges, way) for way in ways] or [edges - 1, edges + 1]
            x = np.concatenate([edges, *beside, rng.uniform(low, high, 500).astype(dtype)])
            number = len(ranges)
            arrays |= {f"x{number}": x, f"counts{number}": np.histogram(x, bins, (low, high))[0].astype("u8")}
            ranges.append([low, high])
        np.savez(folder / name, ranges=np.array(ranges, dtype), **arrays)


def functions(folder):
    """Points of every magnitude and every special value, with each function of them in `long double`."""
    for name in ["complex64", "complex128"]:
        info = np.finfo(name)
        special = [0, info.smallest_subnormal, 1e-20, 0.5, 1 - info.eps, 1, 1 + info.eps, 2, 1e20, info.max, np.inf, np.nan]
        special = np.array(special + [np.log(info.max) + 0.3, np.log(info.max) + 1, np.pi / 2], info.dtype)
        special = np.concatenate([special, -special])
        spread = lambda low, high: rng.choice([-1, 1], 1500) * 2 ** rng.uniform(low, high, 1500)
        wide, near = lambda: spread(info.minexp, info.maxexp - 1), lambda: spread(-8, 8)
        parts = [np.meshgrid(special, special), (wide(), wide()), (near(), near()), (wide(), near()), (near(), wide())]
        z = np.stack([np.concatenate([pair[k].ravel() for pair in parts]) for k in range(2)], axis=1)
        z = z.astype(info.dtype).view(name).ravel()
        exact = z.astype(np.clongdouble)
        with np.errstate(all="ignore"):
            values = {function: getattr(np, function)(exact).astype(name) for function in FUNCTIONS}
            np.savez(folder / name, z=z, divide=(exact / exact[::-1]).astype(name), **values)


if __name__ == "__main__":
    {"histograms": histograms, "functions": functions}[sys.argv[1]](Path(sys.argv[2]))
