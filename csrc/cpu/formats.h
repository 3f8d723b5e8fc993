// The number formats of matrix products. An operand is a 32-bit word that holds kPack numbers, and
// a format is the `op` of multiply_tile: it adds the kPack products of two words to a sum.
#pragma once

#include "simd.h"

namespace fuzzyext {
namespace {

struct Float32 : MultiplyAdd {
  using Word = float;
  using Number = float;
  static constexpr int kPack = 1;
};

#ifdef __AVX2__
// Twice the rate of float32. Sums wrap around, so operands must be scaled to fit.
struct Int16 {
  using Word = int32_t;
  using Number = int16_t;
  static constexpr int kPack = 2;
  FUZZYEXT_INLINE Vec<Word> operator()(Vec<Word> sum, Vec<Word> a, Vec<Word> b) const {
    // As one statement, or the compiler hoists the products and spills the sums.
    Vec<Word> products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
    return sum;
  }
};
#endif

#ifdef __AVX512F__
// Four times the rate of float32. The left operand is signed, and the right one unsigned.
struct Int8 {
  using Word = int32_t;
  using Number = int8_t;
  static constexpr int kPack = 4;
  static bool available() { return __builtin_cpu_supports("avx512vnni"); }
  FUZZYEXT_INLINE Vec<Word> operator()(Vec<Word> sum, Vec<Word> a, Vec<Word> b) const {
    asm("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};
#endif

// Writes the lanes of `whole`, which hold whole numbers in the format's range, one after another.
template <class Number>
FUZZYEXT_INLINE void store_numbers(Number* to, Vec<float> whole) {
  if constexpr (std::is_same_v<Number, float>) {
    store(to, whole);
  } else {
    typedef Number Narrow __attribute__((vector_size(kLanes<float> * sizeof(Number))));
    const auto narrow = __builtin_convertvector(__builtin_convertvector(whole, Vec<int>), Narrow);
    std::memcpy(to, &narrow, sizeof narrow);
  }
}

}  // namespace
}  // namespace fuzzyext
