"""The most that gpuarray's time may be, over that of the best peer unless stated."""

# The first four are plain loops of small steps, and the next four the same by `iterate`.
PROGRAMS = {
    "heat": 2.0, "shallow_water": 3.0, "lorenz": 10.0, "conjugate_gradient": 1.3,
    "heat_iterate": 0.6, "shallow_water_iterate": 0.5, "lorenz_iterate": 0.2, "conjugate_gradient_iterate": 0.6,
    "wave_3d": 0.6, "lattice_boltzmann": 0.95, "gaussian_blur": 0.7, "gaussian_blur_correlate": 0.7, "median_filter": 0.6,
    "floyd_warshall": 1.0, "sinkhorn": 1.0, "spectral_flow": 1.0, "kmeans": 0.4, "matmul_4x4": 0.65,
    "pagerank": 1.0, "group_mean_few": 0.03, "group_mean_many": 1.3, "median": 0.2, "top_100": 0.2, "top_16_rows": 0.25,
    "solve": 1.05, "cholesky": 1.05, "eigh": 1.05, "svd": 1.0, "solve_4x4": 0.1, "solve_32x32": 0.7, "eigh_3x3": 0.2,
    "rosenbrock_gradient": 0.95, "pair_forces": 0.8, "curve_fit": 0.7, "classifier": 0.9,
}
# The milliseconds that a first run, with empty caches, may take beyond a later one. It does not hold where CUDA calls a library.
FIRST_RUN, IN_LIBRARIES = 300, ("solve", "cholesky", "eigh", "svd", "spectral_flow")

OPERATIONS = {
    "axpy": 1.03, "black_scholes": 1.10, "add_u8": 1.03, "sum": 1.03, "squared_distance": 1.03, "argmax": 1.03,
    "mean_var": 1.03, "stencil": 1.05, "small_add": 0.60, "small_sum_to_host": 0.75,
    "row_col": 1.03, "add_transposed": 1.05, "nchw_to_nhwc": 1.05, "sum_axis0": 1.05, "sum_axis1": 1.03,
    "sum_tall_axis0": 1.00, "sum_tall_axis1": 1.05, "nearest_centre": 1.00, "softmax_rows": 1.10,
    "cumsum": 1.10, "sort": 1.20, "argsort": 1.15, "filter": 1.15, "histogram": 0.75, "gather": 1.03, "normal": 1.05,
    "matmul_f32": 1.05, "matmul_bf16": 1.05,
    "fft_rows": 1.05, "fft_columns": 1.05, "fft_long": 1.05, "fft_f64": 1.05, "rfft": 1.05, "irfft": 1.05,
    "upload": 0.40, "download": 0.50,
}
# OpenCL's time over CUDA's. It has no target where it cannot use the same library.
OPENCL = dict.fromkeys(OPERATIONS, 1.10) | {"small_add": 2.5, "small_sum_to_host": 2.5, "upload": 1.6, "download": 1.6}
OPENCL |= dict.fromkeys(["cumsum", "sort", "argsort", "filter", "histogram", "gather", "normal"], 1.6)
OPENCL |= {row: float("inf") for row in OPERATIONS if "matmul" in row or "fft" in row}
# In microseconds, through CUDA.
FIRST_CALLS = {"first_call": 100_000, "first_call_cached": 5_000}
# A kernel in Rust, over the same in CUDA C.
KERNELS = {"tiled_transpose": 1.15, "tiled_nbody": 1.15}

# The cases of the sweep that may fall under this share of a copy's bandwidth.
SLOW_CASES, SLOW_SHARE = 20, 0.7

# The CPU backend over NumPy: in the geometric mean of these programs, and in any one.
CPU_PROGRAMS = "heat shallow_water lorenz conjugate_gradient wave_3d lattice_boltzmann gaussian_blur kmeans matmul_4x4 pagerank".split()
CPU_MEAN, CPU_WORST = 0.5, 1.5
