// Times CUB on the benchmark rows that it has, by the method of peers.py. nvcc -O3 -arch=native cub.cu
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cub/cub.cuh>

__global__ void fill(float* x, int* bins, long* index, size_t n) {
  size_t i = blockIdx.x * 256ull + threadIdx.x, h = (i + 1) * 0x9E3779B97F4A7C15ull;
  h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9ull, h = (h ^ h >> 27) * 0x94D049BB133111EBull, h ^= h >> 31;
  x[i] = (h >> 40) / 16777216.f, bins[i] = h & 255;
  if (i < n / 4) index[i] = i;
}
struct AboveHalf { __device__ bool operator()(float v) const { return v > .5f; } };

template <class F> void row(const char* name, F call, const char* end = ", ") {
  size_t bytes = 0; void* scratch;
  call(nullptr, bytes), cudaMalloc(&scratch, bytes), call(scratch, bytes), cudaDeviceSynchronize();
  double us[5];
  for (double& t : us) {
    auto start = std::chrono::steady_clock::now();
    for (int k = 0; k < 10; k++) call(scratch, bytes);
    if (cudaDeviceSynchronize() || cudaGetLastError()) exit(1);
    t = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / 10;
  }
  std::sort(us, us + 5), printf("\"%s\": %.1f%s", name, us[2], end), cudaFree(scratch);
}

int main() {
  const int n = 1 << 28; float *x, *y; int *bins, *count; long *index, *order;
  cudaMalloc(&x, 4ul * n), cudaMalloc(&y, 4ul * n), cudaMalloc(&bins, 4ul * n), cudaMalloc(&count, 1024);
  cudaMalloc(&index, 2ul * n), cudaMalloc(&order, 2ul * n);
  fill<<<n / 256, 256>>>(x, bins, index, n);
  printf("{\"cub\": {");
  row("sum", [&](void* s, size_t& b) { cub::DeviceReduce::Sum(s, b, x, y, n); });
  row("cumsum", [&](void* s, size_t& b) { cub::DeviceScan::InclusiveSum(s, b, x, y, n); });
  row("sort", [&](void* s, size_t& b) { cub::DeviceRadixSort::SortKeys(s, b, x, y, n / 4); });
  row("argsort", [&](void* s, size_t& b) { cub::DeviceRadixSort::SortPairs(s, b, x, y, index, order, n / 4); });
  row("filter", [&](void* s, size_t& b) { cub::DeviceSelect::If(s, b, x, y, count, n, AboveHalf()); });
  row("histogram", [&](void* s, size_t& b) { cub::DeviceHistogram::HistogramEven(s, b, bins, count, 257, 0, 256, n); }, "}}\n");
}
