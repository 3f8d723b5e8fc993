// Uniform random numbers. A task fills one run of the output; the compiler vectorises the loop.
#include "../random.h"

#include "simd.h"

namespace fuzzyext {
namespace {

void uniform(const RandomUniform& a, Context& context) {
  constexpr int64_t kRun = 1 << 15;
  const uint32_t key = random_bits(random_key(*a.seed), a.stream);
  context.parallel_for(ceil_div(a.count, kRun), [&](int64_t task, int) {
    const auto first = static_cast<uint32_t>(task * kRun);
    const auto count = static_cast<uint32_t>(min(kRun, a.count - first));
    float* out = a.out + first;
    for (uint32_t i = 0; i < count; ++i) out[i] = random_unit(random_bits(key, first + i));
  });
}

}  // namespace

FUZZYEXT_KERNEL(RandomUniform, uniform)

}  // namespace fuzzyext
