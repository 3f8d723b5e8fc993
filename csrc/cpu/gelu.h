// GELU and its slope, exactly or within the error of 16-bit products.
#pragma once

#include "simd.h"

namespace fuzzyext {
namespace {

struct Gelu {
  Vec<float> value, slope;
};

template <bool Fast>
FUZZYEXT_INLINE Gelu gelu(Vec<float> x) {
  using V = Vec<float>;
  if constexpr (Fast) {
    // gelu(x) = max(x, 0) - |x| tail(|x|). The polynomial gives that to 2e-4, and is 0 at 4.
    constexpr float kTail[] = {0.50063797f,   -0.39153408f,  -0.041614869f,  0.13904515f,
                               -0.057201663f, 0.0098507873f, -0.00063748386f};
    const V size = min(abs(x), splat(4.0f));
    V tail = splat(kTail[6]), slope = splat(7 * kTail[6]);
    FUZZYEXT_UNROLL for (int i = 5; i >= 0; --i) {
      tail = tail * size + kTail[i];
      slope = slope * size + (i + 1) * kTail[i];
    }
    slope = size < 4.0f ? slope : V{};
    return {max(V{}, x) - size * tail, x > 0 ? 1.0f - slope : slope};
  } else {
    // The normal tail is Abramowitz and Stegun's 7.1.26, which shares its exponential with the
    // slope.
    const V bell = exp2(x * x * -0.72134752f);
    const V t = 1.0f / (1.0f + 0.23164190f * abs(x));
    const V series =
        (((0.53070271f * t - 0.72657601f) * t + 0.71070687f) * t - 0.14224837f) * t + 0.12741480f;
    const V tail = series * t * bell;
    const V below = x > 0 ? 1.0f - tail : tail;
    return {x * below, below + x * bell * 0.39894228f};
  }
}

}  // namespace
}  // namespace fuzzyext
