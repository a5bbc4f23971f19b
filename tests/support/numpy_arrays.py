"""The side of NumPy and SciPy in tests/numpy_arrays.rs: `python3 numpy_arrays.py FOLDER TRIALS CODE..`.

Each trial's archive has its inputs, and the value of each piece of code, under its number, unless it raised an error.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import linalg, ndimage, sparse

warnings.simplefilter("ignore")
folder, trials, *codes = sys.argv[1:]
for trial in range(int(trials)):
    rng = np.random.default_rng(trial)
    shape = [(5, 40, 31), (3, 1, 4), (2, 0, 3), (2, 3, 14_000), (0, 2, 2)][trial] if trial < 5 else rng.integers(1, 8, 3)
    x = rng.normal(3, 10, shape).round(trial % 3 * 4)
    holes = np.where(rng.random(shape) < [0.001, 0.5][trial % 2], np.nan, x)
    z = x + 1j * rng.normal(size=shape)
    w = rng.normal(size=rng.integers(1, 5, 3))
    pads = rng.integers(0, 12, (3, 2))
    q = rng.random()
    xs, ys = np.sort(rng.normal(3, 10, 30).round()), rng.normal(size=30)
    ends = np.sort(rng.integers(0, x.size + 1, 9))
    rows, columns = rng.integers(0, 6, x.size), rng.integers(0, 30, x.size)
    a = sparse.coo_array((x.ravel(), (rows, columns)), (7, 30))
    n = [40, 3, 0, 90, 1][trial] if trial < 5 else rng.integers(2, 9)
    square = rng.normal(size=(2, n, n)) + 1j * rng.normal(size=(2, n, n)) + 4 * np.sqrt(n) * np.eye(n)[rng.permutation(n)]
    left, right = np.linalg.qr(rng.normal(size=(n + 5, n)))[0], np.linalg.qr(rng.normal(size=(n, n)))[0]
    spectra = [np.logspace(0, -20, n), np.arange(n) % 3, 1e200 * np.linspace(1, 2, n)]
    hard = np.stack([left * values @ right for values in spectra])
    arrays = {name: globals()[name] for name in "x holes z w pads q xs ys ends rows columns square hard".split()}
    for number, code in enumerate(codes):
        try:
            value = np.array(eval(code), order="C")
        except (ValueError, IndexError):
            continue
        arrays[str(number)] = value.view(float) if value.dtype == complex else value
    np.savez(Path(folder, f"{trial}.npz"), **arrays)
