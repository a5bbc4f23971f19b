#!/usr/bin/env python3
"""Times whole programs in one peer: programs.py torch|cupy|jax|numpy [NAME..]

Prints one JSON object, program -> milliseconds: wall clock with one synchronisation, after a warm-up,
median of three. Each peer gets its fastest usual form: JAX compiles the whole loop, and PyTorch's
step goes through torch.compile and is replayed as a CUDA graph. NumPy, with SciPy, runs
the large programs at a sixteenth of the size, as `gpuarray bench` does on a CPU.
"""
import importlib, json, math, os, statistics, sys, time

import numpy as np

peer = sys.argv[1]
rng = np.random.default_rng(1)
N = 1 << (24 if peer == "numpy" else 28)

if peer == "torch":
    import torch as xp
    device = lambda a: xp.from_numpy(a).cuda()
    sync = lambda r: xp.cuda.synchronize()
    jit = lambda f: xp.compile(f, dynamic=False)
    grad, log_softmax = xp.func.grad, xp.log_softmax
    copy = xp.clone

    def loop(n, step, state):
        step, batch = jit(step), min(n, 10)
        held = [s.clone() for s in state]
        def several():
            s = held
            for _ in range(batch):
                s = step(*s)
            for old, new in zip(held, s):
                old.copy_(new)
        several(); sync(0)
        graph = xp.cuda.CUDAGraph()
        with xp.cuda.graph(graph):
            several()
        def run():
            for old, new in zip(held, state):
                old.copy_(new)
            for _ in range(n // batch):
                graph.replay()
        return run
elif peer in ("cupy", "numpy"):
    xp = importlib.import_module(peer)
    scipy = lambda part: importlib.import_module(("cupyx.scipy." if peer == "cupy" else "scipy.") + part)
    device, copy, jit = xp.asarray, xp.copy, lambda f: f
    sync = lambda r: peer == "cupy" and xp.cuda.Device().synchronize()

    def loop(n, step, state):
        def run():
            s = [copy(a) for a in state]
            for _ in range(n):
                s = step(*s)
        return run
else:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax, jax.numpy as xp
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    device, sync, jit = xp.asarray, jax.block_until_ready, jax.jit
    grad, log_softmax, copy = jax.grad, jax.nn.log_softmax, lambda a: a

    def loop(n, step, state):
        whole = jit(lambda s: jax.lax.fori_loop(0, n, lambda _, s: tuple(step(*s)), s))
        return lambda: whole(tuple(state))


def put(a, where, value):
    if peer == "jax":
        return a.at[where].set(value)
    a[where] = value
    return a

def once(f, *args):
    f = jit(f)
    return lambda: f(*args)

uniform = lambda *shape, dtype=np.float32: device(rng.random(shape, dtype))
uniform64 = lambda *shape: uniform(*shape, dtype=np.float64)
S, IN = np.s_, slice(1, -1)
around = lambda u: u[:-2, IN] + u[2:, IN] + u[IN, :-2] + u[IN, 2:]

# Loops of small steps

def heat():
    return loop(2000, lambda u: (put(u, S[IN, IN], 0.25 * around(u)),), [uniform(256, 256)])

def shallow_water():
    def step(h, u, v):
        u = put(u, S[:, IN], u[:, IN] - 0.1 * (h[:, 1:] - h[:, :-1]))
        v = put(v, S[IN, :], v[IN, :] - 0.1 * (h[1:, :] - h[:-1, :]))
        u = put(put(u, S[:, 0], -u[:, 1]), S[:, -1], -u[:, -2])
        v = put(put(v, S[0, :], -v[1, :]), S[-1, :], -v[-2, :])
        return h - 0.1 * (u[:, 1:] - u[:, :-1] + v[1:, :] - v[:-1, :]), u, v
    return loop(1000, step, [uniform64(200, 200), uniform64(200, 201), uniform64(201, 200)])

def lorenz():
    def slope(x, y, z):
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z
    def step(*s):
        moved = lambda k, h: [a + h * b for a, b in zip(s, k)]
        k1 = slope(*s); k2 = slope(*moved(k1, 0.005)); k3 = slope(*moved(k2, 0.005)); k4 = slope(*moved(k3, 0.01))
        return tuple(a + 0.01 / 6 * (p + 2 * q + 2 * r + t) for a, p, q, r, t in zip(s, k1, k2, k3, k4))
    return loop(1000, step, [uniform(4096) for _ in range(3)])

def conjugate_gradient():
    """Tests the residual on every iteration. It takes about 1,600."""
    b = device(np.pad(rng.random((510, 510)), 1))
    def step(x, r, p, rr):
        ap = put(xp.zeros_like(p), S[IN, IN], 4 * p[IN, IN] - around(p))
        alpha = rr / (p * ap).sum()
        x, r = x + alpha * p, r - alpha * ap
        new = (r * r).sum()
        return x, r, r + new / rr * p, new
    start, going = (0 * b, b, copy(b), (b * b).sum()), lambda s: s[3] > 1e-12
    if peer == "jax":
        return once(lambda s: jax.lax.while_loop(going, lambda s: step(*s), s), start)
    step = jit(step)
    def run():
        s = start
        while going(s):
            s = step(*s)
    return run

# Loops of large steps, and filters

def wave_3d():
    def step(u, old):
        c = u[IN, IN, IN]
        near = u[:-2, IN, IN] + u[2:, IN, IN] + u[IN, :-2, IN] + u[IN, 2:, IN] + u[IN, IN, :-2] + u[IN, IN, 2:]
        return put(old, S[IN, IN, IN], 2 * c - old[IN, IN, IN] + 0.1 * (near - 6 * c)), u
    return loop(20, step, [uniform(*[round((N / 2) ** (1 / 3))] * 3) for _ in range(2)])

def lattice_boltzmann():
    moves = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    weights = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
    def step(*f):
        f = [xp.roll(a, m, (0, 1)) for a, m in zip(f, moves)]
        rho = sum(f)
        ux, uy = (sum(a * m[k] for a, m in zip(f, moves) if m[k]) / rho for k in (0, 1))
        def relaxed(a, m, w):
            c = 3 * (m[0] * ux + m[1] * uy)
            return a + 1.2 * (w * rho * (1 + c + 0.5 * c * c - 1.5 * (ux * ux + uy * uy)) - a)
        return tuple(map(relaxed, f, moves, weights))
    return loop(20, step, [w + 0.01 * uniform(*[math.isqrt(N // 16)] * 2) for w in weights])

def gaussian_blur():
    image, taps = uniform(*[math.isqrt(N // 4)] * 2), [math.exp(-k * k / 18) for k in range(-12, 13)]
    if peer in ("cupy", "numpy"):
        return lambda: scipy("ndimage").gaussian_filter(image, 3.0, mode="mirror")
    taps = [t / sum(taps) for t in taps]
    def blur(a):
        a = xp.pad(a, 12, "reflect") if peer == "jax" else xp.nn.functional.pad(a[None], (12,) * 4, "reflect")[0]
        a = sum(t * a[k:k + 8192] for k, t in enumerate(taps))
        return sum(t * a[:, k:k + 8192] for k, t in enumerate(taps))
    return once(blur, image)

def median_filter():
    from cupyx.scipy.ndimage import median_filter
    image = uniform(8192, 8192)
    return lambda: median_filter(image, 5)

# Sparse and grouped data

def sums_by(keys, values, bins):
    if peer == "torch":
        return values.new_zeros((bins, *values.shape[1:])).index_add_(0, keys, values)
    if peer == "jax":
        return jax.ops.segment_sum(values, keys, bins)
    if peer == "numpy":
        return scipy("sparse").csc_array((np.ones_like(keys, values.dtype), keys, np.arange(len(keys) + 1)), (bins, len(keys))) @ values
    sums = xp.zeros((bins, *values.shape[1:]), values.dtype)
    xp.add.at(sums, keys, values)
    return sums

def kmeans():
    points = uniform(N // 64, 16)
    def step(centres, points):
        nearest = ((centres * centres).sum(1) - 2 * points @ centres.T).argmin(1)
        return sums_by(nearest, points, 64) / sums_by(nearest, xp.ones_like(points[:, :1]), 64), points
    return loop(10, step, [copy(points[:64]), points])

def pagerank():
    """Row i holds entries in proportion to 1 / (i + 10)^0.8, in random columns."""
    n = N // 64
    share = 1 / (np.arange(n) + 10.0) ** 0.8
    lengths = np.maximum(1, (share / share.sum() * 16 * n).astype(np.int32))
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    columns, values = device(rng.integers(0, n, starts[-1], np.int32)), uniform(starts[-1]) / 16
    if peer == "jax":
        rows = device(np.repeat(np.arange(n, dtype=np.int32), lengths))
        step = lambda x, v, c, r: (0.15 / n + 0.85 * jax.ops.segment_sum(v * x[c], r, n, True), v, c, r)
        return loop(20, step, [uniform(n), values, columns, rows])
    if peer == "torch":
        matrix = xp.sparse_csr_tensor(device(starts), columns, values, (n, n))
    else:
        matrix = scipy("sparse").csr_matrix((values, columns, device(starts)), (n, n))
    first = uniform(n)
    def run():
        x = first
        for _ in range(20):
            x = 0.15 / n + 0.85 * (matrix @ x)
    return run

def group_mean(bins):
    keys, values = device(rng.integers(0, bins, 1 << 27, np.int32)), uniform(1 << 27)
    return once(lambda k, v: sums_by(k, v, bins) / sums_by(k, xp.ones_like(v), bins), keys, values)

def top(x, k):
    if peer == "cupy":
        return lambda: xp.argpartition(x, -k, axis=-1)
    return (lambda: xp.topk(x, k)) if peer == "torch" else once(lambda x: jax.lax.top_k(x, k), x)

def library(f, *args):
    return once(f, *args) if peer == "jax" else lambda: f(*args)

# Factorisations

def positive(*shape):
    a = rng.random(shape)
    return device(a + a.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1]))

# Gradients

def rosenbrock_gradient():
    return once(grad(lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()), uniform(1 << 28))

def pair_forces():
    def energy(p):
        inverse = 1 / (((p[:, None] - p[None]) ** 2).sum(2) + 0.5) ** 3
        return (inverse * inverse - inverse).sum()
    return once(grad(energy), 30 * uniform(16384, 3))

def curve_fit():
    def loss(w, x, y):
        return (((w[0] * xp.exp(-((x[:, None] - w[1]) / w[2]) ** 2)).sum(1) - y) ** 2).mean()
    return loop(200, lambda w, x, y: (w - 0.01 * grad(loss)(w, x, y), x, y), [0.5 + uniform(3, 4), uniform(1 << 20), uniform(1 << 20)])

def classifier():
    def loss(w, x, y):
        return -(y * log_softmax(xp.tanh(x @ w[0] + w[1]) @ w[2] + w[3], 1)).sum() / 256
    def step(*s):
        return (*(w - 0.1 * g for w, g in zip(s, grad(loss)(s[:4], *s[4:]))), *s[4:])
    weights = [0.02 * uniform(*shape) for shape in ((784, 256), (256,), (256, 10), (10,))]
    return loop(500, step, [*weights, uniform(256, 784), device(np.eye(10, dtype=np.float32)[rng.integers(0, 10, 256)])])

# Three numerical methods

def sinkhorn():
    side = math.isqrt(N // 4)
    def soft_min(gaps, axis):
        scores = gaps * 20
        top = xp.amax(scores, axis=axis, keepdims=True)
        return -0.05 * (top + xp.log(xp.exp(scores - top).sum(axis=axis, keepdims=True))).ravel()
    def step(f, g, cost):
        f = soft_min(g - cost, 1)
        return f, soft_min(f[:, None] - cost, 0), cost
    return loop(10, step, [0 * uniform(side), 0 * uniform(side), uniform(side, side)])

def floyd_warshall():
    side = math.isqrt(N // 64)
    if peer == "torch":
        step = lambda d, k: (xp.minimum(d, d.index_select(1, k) + d.index_select(0, k)), (k + 1) % side)
        return loop(side, step, [uniform(side, side), device(np.zeros(1, np.int64))])
    return loop(side, lambda d, k: (xp.minimum(d, d[:, k][:, None] + d[k]), k + 1), [uniform(side, side), np.int32(0)])

def spectral_flow():
    side = math.isqrt(N >> 10)
    kx, ky = np.fft.fftfreq(side, 1 / side)[:, None], np.fft.rfftfreq(side, 1 / side)[None]
    squared, x = kx * kx + ky * ky, np.arange(side) * 2 * np.pi / side
    start = np.fft.rfft2(np.cos(x)[:, None] + np.cos(2 * x))
    w, dx, dy, inverse, decay = (device(a.astype(np.complex64)) for a in (start, 1j * kx, 1j * ky, 1 / np.maximum(squared, 1), np.exp(-1e-5 * squared)))
    def step(w):
        psi, real = w * inverse, xp.fft.irfft2
        carried = real(dy * psi) * real(dx * w) - real(dx * psi) * real(dy * w)
        return ((w - xp.fft.rfft2(1e-3 * carried)) * decay,)
    return loop(200, step, [w])


PROGRAMS = {f.__name__: f for f in (heat, shallow_water, lorenz, conjugate_gradient, wave_3d, lattice_boltzmann, gaussian_blur, kmeans, pagerank)}
PROGRAMS |= {
    "group_mean_few": lambda: group_mean(100),
    "group_mean_many": lambda: group_mean(1 << 20),
    "median": lambda: library(xp.median, uniform(1 << 28)),
    "top_100": lambda: top(uniform(1 << 28), 100),
    "top_16_rows": lambda: top(uniform(65536, 4096), 16),
    "solve": lambda: library(xp.linalg.solve, positive(8192, 8192), uniform64(8192, 1)),
    "cholesky": lambda: library(xp.linalg.cholesky, positive(8192, 8192)),
    "eigh": lambda: library(xp.linalg.eigh, positive(2048, 2048)),
    "svd": lambda: library(lambda a: xp.linalg.svd(a, full_matrices=False), uniform64(8192, 512)),
    "solve_4x4": lambda: library(xp.linalg.solve, positive(1 << 20, 4, 4), uniform64(1 << 20, 4, 1)),
    "solve_32x32": lambda: library(xp.linalg.solve, positive(16384, 32, 32), uniform64(16384, 32, 1)),
    "matmul_4x4": lambda: library(xp.matmul, uniform(N // 64, 4, 4), uniform(N // 64, 4, 4)),
    "eigh_3x3": lambda: library(xp.linalg.eigh, positive(1 << 14, 3, 3)),
}
if peer == "numpy":
    PROGRAMS |= {
        "matrix_vector": lambda: once(np.matmul, uniform(4096, 4096), uniform(4096)),
        "vector_matrix": lambda: once(np.matmul, uniform(4096), uniform(4096, 4096)),
        "sort": lambda: once(np.sort, uniform(N // 4)),
    }
others = [median_filter] if peer == "cupy" else [rosenbrock_gradient, pair_forces, curve_fit, classifier]
PROGRAMS |= {f.__name__: f for f in (*others, sinkhorn, floyd_warshall, spectral_flow)}

out = {}
for name in [name for name in PROGRAMS if name in (sys.argv[2:] or PROGRAMS)]:
    try:
        run, times = PROGRAMS[name](), []
        sync(run())
        while len(times) < 3 and sum(times) < 2:
            start = time.perf_counter(); sync(run()); times.append(time.perf_counter() - start)
        out[name] = round(statistics.median(times) * 1e3, 3)
    except Exception as e:
        out[name] = None
        print(repr(e)[:200], file=sys.stderr)
    print(peer, name, out[name], file=sys.stderr, flush=True)
    run = None
print(json.dumps({peer: out}))
