// Small kernels, right and wrong, with which test_simulator.py tests the simulator itself.
// `samples NAME` runs one, and exits with 0 if its result is right.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "../../csrc/cuda/device.h"

using namespace fuzzyext::cuda;

namespace {

// Each sample should leave 1 in out[thread] for all 64 threads.
constexpr int kThreads = 64;

__global__ void reductions(int* out) {
  const int thread = threadIdx.x;
  const double sum = block_sum(thread + 0.5);
  const int largest = block_max(thread * 5 % 64), quad = warp_sum<4>(thread);
  const unsigned odd = warp_ballot(thread % 2);
  const int next = shuffle(thread, (lane_index() + 1) % kWarp);
  out[thread] = sum == 2048 && largest == 63 && quad == thread / 4 * 16 + 6 && odd == 0xaaaaaaaa &&
                next == warp_index() * kWarp + (thread + 1) % kWarp;
}

// With x[i][k] = i + 2k, the product x x' holds 16ij + 240(i + j) + 4960.
template <int Offset>
__global__ void tile_product(int* out) {
  __half* x = dynamic_shared<__half>() + Offset;
  float* product = dynamic_shared<float>() + 256;
  for (int i = threadIdx.x; i < 256; i += kThreads) x[i] = __float2half(i / 16 + 2 * (i % 16));
  __syncthreads();
  if (warp_index() == 1) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
    wmma::fill_fragment(sums, 0.0f);
    wmma::load_matrix_sync(a, x, 16);
    wmma::load_matrix_sync(b, x, 16);
    wmma::mma_sync(sums, a, b, sums);
    wmma::store_matrix_sync(product, sums, 16, wmma::mem_row_major);
  }
  __syncthreads();
  const int i = threadIdx.x / 4, j = threadIdx.x % 4 * 5;
  out[threadIdx.x] = product[16 * i + j] == 16 * i * j + 240 * (i + j) + 4960;
}

__global__ void missing_barrier(int* out) {
  int* shared = dynamic_shared<int>();
  shared[threadIdx.x] = 1;
  __syncwarp();
  out[threadIdx.x] = shared[threadIdx.x ^ kWarp];
}

__global__ void divergent_shuffle(int* out) {
  out[threadIdx.x] = lane_index() < 16 ? shuffle(1, 0) : 1;
  __syncthreads();
}

__global__ void past_global_memory(int* out) { out[threadIdx.x + 1] = 1; }

__global__ void past_shared_memory(int* out) {
  out[threadIdx.x] = dynamic_shared<int>()[threadIdx.x + 449];
}

}  // namespace

int main(int, char** arguments) {
  const std::map<std::string, void (*)(int*)> samples{
      {"reductions", reductions},
      {"tile_product", tile_product<0>},
      {"misaligned_tile", tile_product<8>},
      {"missing_barrier", missing_barrier},
      {"divergent_shuffle", divergent_shuffle},
      {"past_global_memory", past_global_memory},
      {"past_shared_memory", past_shared_memory},
  };
  std::vector<int> out(kThreads);
  start_kernel(nullptr, samples.at(arguments[1]), 1, kThreads, 2048, out.data());
  if (out == std::vector<int>(kThreads, 1)) return 0;
  std::fputs("wrong result\n", stderr);
  return 1;
}
