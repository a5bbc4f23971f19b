"""Runs the extension with NumPy on the CPU, with PyTorch and CuPy on a GPU, and with JAX on either.

A client that is absent is skipped, unless GPUARRAY_TEST_REQUIRE names it: numpy, torch, cupy or jax.
"""

import gc
import importlib
import os
import unittest
import weakref

import numpy as np

import softclip

DATA = np.linspace(-5, 5, 64 * 257, dtype=np.float32).reshape(64, 257)
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::3, 2::5],
    "off by one element": lambda x: x.reshape(-1)[1:-2].reshape(1, -1),
    "inner": lambda x: x[1:, 2:-1],
}
REVERSED_VIEWS = {"reversed": lambda x: x[::-1, ::-1], "reversed and stepped": lambda x: x[3:, -2::-3]}
# About a quarter of a second of a GPU's clock.
DELAY = 500_000_000


def clipped(x):
    return 2 * np.tanh(x.astype(np.float64) / 2)


def require(name, count_gpus):
    try:
        module = importlib.import_module(name)
        if count_gpus(module) == 0:
            raise RuntimeError("it sees no GPU")
        return module
    except (ImportError, RuntimeError) as error:
        reason = f"{name} cannot be used ({error}); install its CUDA build with pip"
        if name in os.environ.get("GPUARRAY_TEST_REQUIRE", "").split(","):
            raise AssertionError(reason) from error
        raise unittest.SkipTest(reason) from error


class Client:
    """What holds for every library. A subclass gives `xp`, `device`, `upload`, `download` and `address`."""

    views = VIEWS | REVERSED_VIEWS

    def check(self, found, expected):
        np.testing.assert_allclose(self.download(found), expected, rtol=1e-5, atol=1e-6)

    def test_a_closure_reads_any_view_in_one_kernel(self):
        for name, view in self.views.items():
            with self.subTest(name):
                x = view(self.upload(DATA))
                launches = softclip.stats(self.device)[1]
                self.check(self.xp.from_dlpack(softclip.apply(x, 2.0)), clipped(view(DATA)))
                self.assertEqual(softclip.stats(self.device)[1], launches + 1)

    def test_a_view_comes_back_at_its_own_address(self):
        for name, view in self.views.items():
            with self.subTest(name):
                x = view(self.upload(DATA))
                y = self.xp.from_dlpack(softclip.transposed(x))
                self.assertEqual(self.address(y), self.address(x))
                self.check(y, view(DATA).T)

    def test_a_closure_in_place_keeps_the_address(self):
        x = self.upload(DATA)
        y = self.xp.from_dlpack(softclip.apply_in_place(x, 2.0))
        self.assertEqual(self.address(y), self.address(x))
        self.check(x, clipped(DATA))

    def test_the_client_holds_the_very_memory_of_a_result(self):
        before = softclip.stats(self.device)[0]
        y = self.xp.from_dlpack(softclip.apply(self.upload(DATA), 2.0))
        self.assertAlmostEqual(softclip.stats(self.device)[0] - before, DATA.nbytes, delta=DATA.nbytes // 100)
        y += 1
        self.check(y - 1, clipped(DATA))
        del y
        self.assertEqual(softclip.stats(self.device)[0], before)

    def test_broadcast_and_empty_inputs(self):
        rows = self.xp.broadcast_to(self.upload(DATA[0]), (3, 257))
        self.check(self.xp.from_dlpack(softclip.apply(rows, 2.0)), clipped(DATA[[0, 0, 0]]))
        empty = self.xp.from_dlpack(softclip.apply(self.upload(DATA)[:0], 2.0))
        self.assertEqual(tuple(empty.shape), (0, 257))

    def test_errors_name_the_cause(self):
        with self.assertRaisesRegex(BufferError, "float64 as an array of `f32`"):
            softclip.apply(self.upload(DATA.astype(np.float64)), 2.0)
        with self.assertRaisesRegex(BufferError, "rank 1 as an array of rank 2"):
            softclip.apply(self.upload(DATA[0]), 2.0)
        with self.assertRaisesRegex(BufferError, "not dense"):
            softclip.apply_in_place(self.upload(DATA).T, 2.0)


class GpuClient(Client):
    """A subclass also gives `new_stream`, `on`, `delay`, `is_busy` and `synchronize`."""

    device = "cuda:0"

    def test_streams_are_ordered_and_the_host_does_not_wait(self):
        producer, consumer = self.new_stream(), self.new_stream()
        x, seen = self.upload(DATA), self.upload(DATA)
        # The first round compiles and allocates, which takes long enough to hide a missing wait.
        for turn in (1, 2, 3):
            self.synchronize()
            with self.on(producer):
                self.delay()
                x += 1
                result = softclip.apply(x[:, ::2], 2.0)
            with self.on(consumer):
                y = self.xp.from_dlpack(result)
                seen[:, ::2] = y
            was_busy = self.is_busy(producer)
            self.synchronize()
            self.check(seen[:, ::2], clipped(DATA[:, ::2] + turn))
            self.assertTrue(was_busy or turn == 1, "the host waited for the producer")
            del result, y

    def test_a_result_is_not_reused_under_the_consumer(self):
        consumer, x, other, seen = self.new_stream(), self.upload(DATA), self.upload(-DATA), self.upload(DATA)
        for _ in range(2):
            self.synchronize()
            with self.on(consumer):
                y = self.xp.from_dlpack(softclip.apply(x, 2.0))
                self.delay()
                seen[...] = y
            del y
            softclip.apply(other, 2.0)
            self.synchronize()
            self.check(seen, clipped(DATA))

    def test_a_misaligned_array_is_not_written(self):
        with self.assertRaisesRegex(BufferError, "multiple of 16 bytes"):
            softclip.apply_in_place(self.upload(DATA)[1:], 2.0)


class NumPy(Client, unittest.TestCase):
    xp, device = np, "cpu"
    upload = download = staticmethod(np.array)
    address = staticmethod(lambda x: x.ctypes.data)

    def test_read_only_is_kept_in_both_directions(self):
        x = DATA.copy()
        self.assertFalse(np.from_dlpack(softclip.transposed(x)).flags.writeable)
        x.flags.writeable = False
        with self.assertRaisesRegex(BufferError, "read-only"):
            softclip.apply_in_place(x, 2.0)

    def test_an_unversioned_capsule_goes_both_ways(self):
        class Old:
            def __init__(self, inner):
                self.inner, self.__dlpack_device__ = inner, inner.__dlpack_device__

            def __dlpack__(self, stream=None, **_):
                return self.inner.__dlpack__(stream=stream)

        x = DATA.copy()
        alive, y = weakref.ref(x), np.from_dlpack(Old(softclip.transposed(Old(x))))
        self.assertEqual(self.address(y), self.address(x))
        del x
        self.check(y, DATA.T)
        del y
        self.assertIsNone(alive())

    def test_an_input_lives_as_long_as_it_is_needed(self):
        x = DATA.copy()
        alive, capsule = weakref.ref(x), softclip.transposed(x).__dlpack__(max_version=(1, 0))
        del x
        self.assertIsNotNone(alive())
        del capsule
        self.assertIsNone(alive())


class PyTorch(GpuClient, unittest.TestCase):
    # It has no negative strides.
    views = VIEWS

    @classmethod
    def setUpClass(cls):
        cls.xp = torch = require("torch", lambda torch: torch.cuda.device_count())
        cls.upload = staticmethod(lambda x: torch.tensor(x, device="cuda"))
        cls.download = staticmethod(lambda x: x.cpu().numpy())
        cls.address = staticmethod(lambda x: x.data_ptr())
        cls.new_stream, cls.on = staticmethod(torch.cuda.Stream), staticmethod(torch.cuda.stream)
        cls.delay = staticmethod(lambda: torch.cuda._sleep(DELAY))
        cls.is_busy = staticmethod(lambda stream: not stream.query())
        cls.synchronize = staticmethod(torch.cuda.synchronize)


class CuPy(GpuClient, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.xp = cupy = require("cupy", lambda cupy: cupy.cuda.runtime.getDeviceCount())
        source = 'extern "C" __global__ void spin(long long n) { for (n += clock64(); clock64() < n;); }'
        spin = cupy.RawKernel(source, "spin")
        cls.upload, cls.download = staticmethod(cupy.array), staticmethod(cupy.asnumpy)
        cls.address = staticmethod(lambda x: x.data.ptr)
        cls.new_stream = staticmethod(lambda: cupy.cuda.Stream(non_blocking=True))
        cls.on = staticmethod(lambda stream: stream)
        cls.delay = staticmethod(lambda: spin((1,), (1,), (np.int64(DELAY),)))
        cls.is_busy = staticmethod(lambda stream: not stream.done)
        cls.synchronize = staticmethod(cupy.cuda.runtime.deviceSynchronize)


class Jax(unittest.TestCase):
    """It gives and takes DLPack 0.8. Its arrays are never written, and its slices are copies."""

    @classmethod
    def setUpClass(cls):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        cls.jax = require("jax", lambda jax: len(jax.devices()))
        cls.device = "cuda:0" if cls.jax.default_backend() == "gpu" else "cpu"

    def test_a_result_comes_back_and_is_freed_with_its_array(self):
        x, before = self.jax.numpy.asarray(DATA) + 1, softclip.stats(self.device)
        y = self.jax.numpy.from_dlpack(softclip.apply(x, 2.0))
        self.assertEqual(softclip.stats(self.device)[1], before[1] + 1)
        self.assertEqual(y.device, x.device)
        np.testing.assert_allclose(y * 2, 2 * clipped(DATA + 1), rtol=1e-5, atol=1e-6)
        del y
        gc.collect()
        # JAX lets go of other libraries' memory at one of its later calls.
        (x + 1).block_until_ready()
        self.assertEqual(softclip.stats(self.device)[0], before[0])

    def test_nothing_is_copied_either_way(self):
        x = self.jax.numpy.asarray(DATA) + 1
        y = self.jax.numpy.from_dlpack(softclip.transposed(x))
        self.assertEqual(y.unsafe_buffer_pointer(), x.unsafe_buffer_pointer())
        np.testing.assert_array_equal(y, (DATA + 1).T)

    def test_its_arrays_are_not_written(self):
        with self.assertRaisesRegex(BufferError, "read-only"):
            softclip.apply_in_place(self.jax.numpy.asarray(DATA), 2.0)


if __name__ == "__main__":
    unittest.main(verbosity=2)
