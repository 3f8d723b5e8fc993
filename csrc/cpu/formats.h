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
// FusedInt16 and Int8 need it.
inline bool has_vnni() { return __builtin_cpu_supports("avx512vnni"); }

// The same in one instruction.
struct FusedInt16 : Int16 {
  FUZZYEXT_INLINE Vec<Word> operator()(Vec<Word> sum, Vec<Word> a, Vec<Word> b) const {
    asm("vpdpwssd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

// Four times the rate of float32. The left operand is signed, and the right one unsigned.
struct Int8 {
  using Word = int32_t;
  using Number = int8_t;
  static constexpr int kPack = 4;
  FUZZYEXT_INLINE Vec<Word> operator()(Vec<Word> sum, Vec<Word> a, Vec<Word> b) const {
    asm("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};
#endif

// The format for operands that may be rounded to 16 bits.
#ifdef __AVX2__
using Narrow = Int16;
#else
using Narrow = Float32;
#endif

// Calls run(op) with the fastest `op` for a format.
template <class Format, class Run>
FUZZYEXT_INLINE void with_op(const Run& run) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<Format, Int16>) {
    if (has_vnni()) return run(FusedInt16{});
  }
#endif
  run(Format{});
}

// Words of one or two numbers: read(0), and read(1) in the upper half. Int16 rounds them.
template <class Format, class Read>
FUZZYEXT_INLINE Vec<typename Format::Word> pack(const Read& read) {
  if constexpr (Format::kPack == 1) {
    return read(0);
  } else {
    // The low bits of x + 1.5 * 2^23 hold x, rounded.
    const auto low = (Vec<uint32_t>)(read(0) + 0x1.8p23f),
               high = (Vec<uint32_t>)(read(1) + 0x1.8p23f);
    return (Vec<int32_t>)((low & 0xffff) | high << 16);
  }
}

// Writes the lanes of `whole`, which hold whole numbers in the format's range, one after another.
template <class Number>
FUZZYEXT_INLINE void store_numbers(Number* to, Vec<float> whole) {
  if constexpr (std::is_same_v<Number, float>) {
    store(to, whole);
  } else {
    typedef Number Numbers __attribute__((vector_size(kLanes<float> * sizeof(Number))));
    const auto numbers = __builtin_convertvector(__builtin_convertvector(whole, Vec<int>), Numbers);
    std::memcpy(to, &numbers, sizeof numbers);
  }
}

}  // namespace
}  // namespace fuzzyext
