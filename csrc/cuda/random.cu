// Random numbers, one for each thread.
#include "../random.h"
#include "device.h"

namespace fuzzyext {
namespace {

constexpr int kThreads = 256;

template <bool Normal>
__global__ void draw_kernel(RandomNumbers<Normal> a) {
  const int64_t i = cuda::thread_index();
  if (i >= a.count) return;
  const uint32_t key = a.key(), index = i;
  a.out[i] = Normal ? random_normal(key, index) : random_unit(random_bits(key, index));
}

template <bool Normal>
void draw(const RandomNumbers<Normal>& a, Context& context) {
  cuda::launch(context, draw_kernel<Normal>, cuda::blocks_for(a.count, kThreads), kThreads, 0, a);
}

}  // namespace

FUZZYEXT_KERNEL(RandomNumbers<false>, draw)
FUZZYEXT_KERNEL(RandomNumbers<true>, draw)

}  // namespace fuzzyext
