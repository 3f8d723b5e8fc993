// Random numbers. A task fills one run of the output.
#include "../random.h"

#include "simd.h"

namespace fuzzyext {
namespace {

template <bool Normal>
void draw(const RandomNumbers<Normal>& a, Context& context) {
  constexpr int64_t kRun = 1 << 15;
  const uint32_t key = a.key();
  context.parallel_for(ceil_div(a.count, kRun), [&](int64_t task, int) {
    const auto first = static_cast<uint32_t>(task * kRun);
    const auto count = static_cast<uint32_t>(min(kRun, a.count - first));
    float* out = a.out + first;
    for_vectors<float>(count, [&](int64_t i, auto) {
      const auto index = (Vec<uint32_t>)lane_index<float>() + static_cast<uint32_t>(first + i);
      const auto unit = [&](uint32_t key) {
        const auto high = (Vec<int32_t>)(random_bits(key, index) >> 9);
        return (__builtin_convertvector(high, Vec<float>) + 0.5f) * 0x1p-23f;  // as random_unit
      };
      Vec<float> value = unit(key);
      if (Normal) value = sqrt(-1.38629436f * log2(value)) * half_turn_cosine(unit(scramble(~key)));
      store(out + i, value, lanes_left<float>(count - i));
    });
  });
}

}  // namespace

FUZZYEXT_KERNEL(RandomNumbers<false>, draw)
FUZZYEXT_KERNEL(RandomNumbers<true>, draw)

}  // namespace fuzzyext
