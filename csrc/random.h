// Random numbers as a pure function of a seed and an index. fuzzyext/reference/random.py is the
// same function in PyTorch.
#pragma once

#include <cmath>

#include "kernel.h"

namespace fuzzyext {

// A bijection on 32 bits. U is uint32_t or a vector of them. The multipliers are below 2^31, so
// that the twin's products fit in int64.
template <class U>
FUZZYEXT_SHARED U scramble(U x) {
  x = (x ^ (x >> 16)) * 0x21f0aaadu;
  x = (x ^ (x >> 15)) * 0x735a2d97u;
  return x ^ (x >> 15);
}

// 32 random bits for `index` under `key`. The result serves as the key for a further index.
template <class U>
FUZZYEXT_SHARED U random_bits(uint32_t key, U index) {
  return scramble(scramble(index + 0x9e3779b9u) ^ key);
}

FUZZYEXT_SHARED uint32_t random_key(int64_t seed) {
  const auto bits = static_cast<uint64_t>(seed);
  return random_bits(scramble(static_cast<uint32_t>(bits >> 32)), static_cast<uint32_t>(bits));
}

// Uniform in [0, n), for n below 2^31.
FUZZYEXT_SHARED int32_t random_below(uint32_t bits, int32_t n) {
  return static_cast<int32_t>((static_cast<uint64_t>(bits) * static_cast<uint32_t>(n)) >> 32);
}

// Uniform in (0, 1), exact in float32.
FUZZYEXT_SHARED float random_unit(uint32_t bits) {
  return (static_cast<float>(static_cast<int32_t>(bits >> 9)) + 0.5f) * 0x1p-23f;
}

// With key = random_bits(random_key(*seed), stream) and u(key) = random_unit(random_bits(key, i)),
// out[i] is u(key), or by Box and Muller sqrt(-2 log u(key)) cos(pi u(scramble(~key))).
template <bool Normal>
struct RandomNumbers {
  const int64_t* seed;
  uint32_t stream;
  int64_t count;  // below 2^32
  float* out;

  FUZZYEXT_SHARED uint32_t key() const { return random_bits(random_key(*seed), stream); }
};

// cos(pi u) for u in [0, 1], to 2e-7: Taylor's series of the sine. V is float or a vector.
template <class V>
FUZZYEXT_SHARED V half_turn_cosine(V u) {
  const V x = (0.5f - u) * 3.14159265f, x2 = x * x;
  const V tail = ((x2 * (-1.0f / 39916800) + 1.0f / 362880) * x2 - 1.0f / 5040) * x2 + 1.0f / 120;
  return x + x * x2 * (tail * x2 - 1.0f / 6);
}

// Value `index` of RandomNumbers<true>.
FUZZYEXT_SHARED float random_normal(uint32_t key, uint32_t index) {
  const float radius = sqrtf(-2 * logf(random_unit(random_bits(key, index))));
  return radius * half_turn_cosine(random_unit(random_bits(scramble(~key), index)));
}

}  // namespace fuzzyext
