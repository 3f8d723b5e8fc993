// Uniform random numbers, one for each thread.
#include "../random.h"
#include "device.h"

namespace fuzzyext {
namespace {

constexpr int kThreads = 256;

__global__ void uniform_kernel(RandomUniform a) {
  const int64_t i = cuda::thread_index();
  if (i >= a.count) return;
  const uint32_t key = random_bits(random_key(*a.seed), a.stream);
  a.out[i] = random_unit(random_bits(key, static_cast<uint32_t>(i)));
}

void uniform(const RandomUniform& a, Context& context) {
  cuda::launch(context, uniform_kernel, cuda::blocks_for(a.count, kThreads), kThreads, 0, a);
}

}  // namespace

FUZZYEXT_KERNEL(RandomUniform, uniform)

}  // namespace fuzzyext
