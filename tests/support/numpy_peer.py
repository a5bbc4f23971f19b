"""NumPy's side of tests/numpy.rs: `python3 numpy_peer.py COMMAND FOLDER`."""

import sys
from pathlib import Path

import numpy as np

NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()
PARTICLE = [("id", "u1"), ("place", "<f8", (2,)), ("größe", [("f0", "<i2"), ("f1", "?")]), ("質量", "<c8")]


def counted(name):
    """0 to 23 in shape (2, 3, 4). A complex one is k - kj, and a bool is whether 3 divides k."""
    k = np.arange(24).reshape(2, 3, 4)
    return (k % 3 == 0 if name == "bool" else k - 1j * k if "complex" in name else k).astype(name)


def particles(dtype):
    array = np.zeros((2, 3), dtype)
    for k, index in enumerate(np.ndindex(2, 3)):
        array[index] = (k, [k / 2, -k], (-300 * k, k % 2 == 1), k + 2j)
    return array


def write(folder):
    """Each array as one .npy file for each byte and memory order, and all of those in both kinds of archive."""
    arrays = {name: counted(name) for name in NUMBERS}
    arrays |= {"packed": particles(np.dtype(PARTICLE)), "aligned": particles(np.dtype(PARTICLE, align=True))}
    variants = {
        f"{name} {ends} {order}": array.astype(array.dtype.newbyteorder(ends), order=order)
        for name, array in arrays.items()
        for ends in ["little", "big"]
        for order in "CF"
    }
    for name, array in variants.items():
        np.save(folder / f"{name}.npy", array)
    np.savez(folder / "stored.npz", **variants)
    np.savez_compressed(folder / "compressed.npz", **variants)


def check(folder):
    """Compares what gpuarray saved with what it should be, and prints how many arrays that was."""
    wanted = {name: counted(name) for name in NUMBERS} | {
        "größe 配列": particles(np.dtype(PARTICLE)),
        "scalar": np.array(2.5, "f4"),
        "empty": np.zeros((0, 3), "i2"),
        "triples": np.arange(6, dtype="f4").reshape(2, 3),
        "bf16": np.array([b"\xc0\x3f"], "V2"),
        "complex halves": np.array([(1, -2)], [("re", "f2"), ("im", "f2")]),
    }
    sources = [np.load(folder / "stored.npz"), np.load(folder / "compressed.npz")]
    sources += [{name: np.load(folder / f"{name}.npy", mmap_mode=mode) for name in wanted} for mode in [None, "r"]]
    for source in sources:
        assert list(source) == list(wanted), list(source)
        for name, array in wanted.items():
            found = source[name]
            assert (found.dtype, found.shape) == (array.dtype, array.shape), (name, found.dtype, found.shape)
            assert (found == array).all(), (name, found)
    print(len(wanted))


def drawn_floats(rng, dtype, count):
    info = np.finfo(dtype)
    spread = lambda low, high: rng.choice([-1, 1], count) * 10 ** rng.uniform(low, high, count)
    edges = [1e-4, 1e-5, 0.1, 1, 999, 1e3, 1001, 1e6, 1e8, 1e16, 1e100, 1e-100, info.max, info.smallest_subnormal]
    values = [
        lambda: rng.integers(-20, 200, count),
        lambda: rng.uniform(0.01, 1, count),
        lambda: rng.normal(0, 50, count).round(rng.integers(4)),
        lambda: rng.integers(1, 1000, count) / 2.0 ** rng.integers(14),
        lambda: spread(0, 2.9) * 10.0 ** rng.integers(-6, 9),
        lambda: spread(np.log10(float(info.smallest_subnormal)), np.log10(float(info.max))),
        lambda: rng.integers(1, 100, count) * 10.0 ** rng.integers(-12, 20),
        lambda: rng.choice(rng.choice(edges, 2), count),
        lambda: np.nextafter(rng.choice(edges, count).astype(dtype), dtype.type(rng.choice([0, np.inf]))),
        lambda: 2.0 ** rng.integers(info.minexp, info.maxexp, count),
    ][rng.integers(10)]().astype(dtype)
    special = rng.random(count) < rng.choice([0, 0, 0, 0.2, 0.2, 1])
    values[special] = rng.choice(rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], 3), special.sum())
    return values


def drawn(rng, dtype, count):
    if dtype.kind == "b":
        return rng.random(count) < rng.choice([0.5, 0.5, 1])
    if dtype.kind == "f":
        return drawn_floats(rng, dtype, count)
    if dtype.kind == "c":
        return np.stack([drawn_floats(rng, np.finfo(dtype).dtype, count) for _ in "ri"], axis=1).view(dtype)
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, count, dtype, endpoint=True) >> dtype.type(rng.integers(info.bits))


SHAPES = [
    [()],
    [(0,), (1,), (2,), (7,), (40,), (1000,), (1001,)],
    [(3, 0), (1, 1), (2, 3), (3, 30), (6, 200), (200, 6), (7, 150), (1001, 1)],
    [(2, 0, 2), (2, 3, 4), (2, 1, 25), (11, 10, 10), (2, 300, 2)],
    [(1, 1, 1, 1), (2, 2, 2, 19), (7, 3, 7, 7), (2, 2, 2, 130)],
]


def printed(folder):
    """Arrays named `TYPE RANK NUMBER`, each with its `str` beside it."""
    rng = np.random.default_rng(18)
    for name in NUMBERS:
        dtype = np.dtype(name)
        for rank, shapes in enumerate(SHAPES):
            for number in range(len(shapes) if dtype.kind in "biu" else 60 if rank < 2 else 10):
                shape = shapes[number % len(shapes)]
                with np.errstate(all="ignore"):
                    array = drawn(rng, dtype, int(np.prod(shape))).reshape(shape)
                np.save(folder / f"{name} {rank} {number}.npy", array)
                (folder / f"{name} {rank} {number}.txt").write_bytes(str(array).encode())


def alone(folder):
    """Every positive half, and every power of two: the floats next to one are not equally far from it."""
    arrays = [np.arange(0x7C01, dtype="u2").view("f2")]
    arrays += [np.ldexp(1.0, np.arange(-149, 128)).astype("f4"), np.ldexp(1.0, np.arange(-1074, 1024))]
    for array in arrays:
        np.save(folder / f"{array.dtype}.npy", array)
        lines = (f"{array[k]!s} {array[k : k + 1]!s}\n" for k in range(len(array)))
        (folder / f"{array.dtype}.txt").write_bytes("".join(lines).encode())


if __name__ == "__main__":
    {"write": write, "check": check, "printed": printed, "alone": alone}[sys.argv[1]](Path(sys.argv[2]))
