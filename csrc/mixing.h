// Cluster-aware hard negatives: mix * (a vector like the anchor) + (1 - mix) * (one unlike it).
//
// The random partners are defined here, for the mixing op and for the loss, on both devices.
// B series, L steps, D features. A family is the series that share a core label; one without a
// label is a family of its own. A family is named by its first series.
#pragma once

#include "random.h"

namespace fuzzyext {

// A batch of series. The pointers are on the kernel's device.
struct Batch {
  int32_t series, steps, features;
  const int64_t* labels;   // [B], or null
  const int64_t* lengths;  // [B], or null
  const int64_t* seed;     // null where nothing is mixed

  FUZZYEXT_SHARED bool labelled(int32_t i) const { return labels && labels[i] >= 0; }
  FUZZYEXT_SHARED bool length_fits(int32_t i) const {
    return !lengths || (lengths[i] >= 0 && lengths[i] <= steps);
  }
  FUZZYEXT_SHARED int32_t length(int32_t i) const {
    return lengths && length_fits(i) ? static_cast<int32_t>(lengths[i]) : steps;
  }

  // The bits from which series i draws its partners at a level of the hierarchy. The top bit
  // keeps them apart from the streams that random_uniform takes from the same seed.
  FUZZYEXT_SHARED uint32_t series_key(int level, int32_t i) const {
    const auto level_seed = static_cast<int64_t>(static_cast<uint64_t>(*seed) + level);
    return random_bits(random_key(level_seed), 0x80000000u + static_cast<uint32_t>(i));
  }
};

// Time level: step t of n >= 2 mixes with step (t + shift) mod n.
FUZZYEXT_SHARED int32_t draw_shift(uint32_t series_key, int32_t n) {
  return 1 + random_below(series_key, n - 1);
}

// (t + shift) mod n, for t below n and shift up to n.
FUZZYEXT_SHARED int32_t shifted(int32_t t, int32_t shift, int32_t n) {
  return t < n - shift ? t + shift : t - (n - shift);
}

struct Partners {
  int32_t inside, outside;
};

// Instance level. The `present` series of step t stand in a line, ordered by family and then by
// index. One whose family holds the places [start, start + size), with size < present, draws a
// place inside that range and one outside it.
FUZZYEXT_SHARED Partners draw_places(uint32_t series_key, int32_t t, int32_t start, int32_t size,
                                     int32_t present) {
  const uint32_t index = 2 * static_cast<uint32_t>(t);
  const int32_t other = random_below(random_bits(series_key, index + 1), present - size);
  return {start + random_below(random_bits(series_key, index), size),
          other < start ? other : other + size};
}

// out = M z for the sparse mixing matrix M, or its transpose, which is the backward pass.
// Rows without a partner, padding among them, are copied.
template <class T>
struct MixHardNegatives {
  Batch batch;
  bool across_series;  // the instance level; otherwise the time level
  bool transpose;
  T mix;
  const T* z;  // [B, L, D]
  T* out;      // [B, L, D]
};

}  // namespace fuzzyext
