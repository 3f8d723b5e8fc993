// Vectors as wide as the instruction set being compiled for, and the maths built on them.
//
// Each CPU source is compiled once per instruction set, so all of this has internal linkage:
// the linker must never swap one set's copy of a function for another's.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "../kernel.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define FUZZYEXT_INLINE inline __attribute__((always_inline))
#define FUZZYEXT_INLINE_LAMBDA __attribute__((always_inline))
#define FUZZYEXT_UNROLL _Pragma("GCC unroll 32")

namespace fuzzyext {
namespace {

// A tile of kTileRows x kTileVectors accumulators, with its operands, fills the registers.
#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kTileRows = 6, kTileVectors = 4;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kTileRows = 6, kTileVectors = 2;
#else
constexpr int kVectorBytes = 16, kTileRows = 6, kTileVectors = 2;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};

// Arithmetic, comparisons and `mask ? a : b` work lane by lane, and scalars broadcast.
template <class T>
using Vec = typename VectorOf<T>::type;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;
template <class T>
using IntLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class To, class From>
FUZZYEXT_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
FUZZYEXT_INLINE Vec<T> splat(T x) {
  return x - Vec<T>{};
}

// 0, 1, 2, ... in integers as wide as T.
template <class T>
FUZZYEXT_INLINE Vec<IntLike<T>> lane_index() {
  Vec<IntLike<T>> index{};
  FUZZYEXT_UNROLL for (int i = 0; i < kLanes<T>; ++i) index[i] = i;
  return index;
}

template <class T>
FUZZYEXT_INLINE Vec<T> load(const T* from) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class T>
FUZZYEXT_INLINE void store(T* to, Vec<T> v) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = v;
}

// The first `count` lanes, 0 <= count <= kLanes. The others are zero and their memory is not read.
template <class T>
FUZZYEXT_INLINE Vec<T> load(const T* from, int count) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) return (Vec<T>)_mm512_maskz_loadu_epi32((1u << count) - 1, from);
  if constexpr (sizeof(T) == 8) return (Vec<T>)_mm512_maskz_loadu_epi64((1u << count) - 1, from);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) >= 4) {
    const auto wanted = (__m256i)(lane_index<T>() < count);
    return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(from), wanted);
  }
#endif
  if (count == kLanes<T>) return load(from);
  Vec<T> v{};
  for (int i = 0; i < count; ++i) v[i] = from[i];
  return v;
}

template <class T>
FUZZYEXT_INLINE void store(T* to, Vec<T> v, int count) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_epi32(to, (1u << count) - 1, (__m512i)v);
  if constexpr (sizeof(T) == 8) return _mm512_mask_storeu_epi64(to, (1u << count) - 1, (__m512i)v);
#endif
  if (count == kLanes<T>) return store(to, v);
  for (int i = 0; i < count; ++i) to[i] = v[i];
}

// How many lanes `count` values fill.
template <class T>
FUZZYEXT_INLINE int lanes_left(int64_t count) {
  return static_cast<int>(count < 0 ? 0 : count < kLanes<T> ? count : kLanes<T>);
}

// Covers `count` values: use(first, read), where read(pointer) loads the lanes that are in range.
template <class T, class Use>
FUZZYEXT_INLINE void for_vectors(int64_t count, const Use& use) {
  int64_t first = 0;
  for (; first + kLanes<T> <= count; first += kLanes<T>) {
    use(first, [](const T* from) { return load(from); });
  }
  const int rest = static_cast<int>(count - first);
  if (rest) use(first, [rest](const T* from) { return load(from, rest); });
}

// For scalars and vectors. Where either is NaN, the result is b.
template <class V>
FUZZYEXT_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
FUZZYEXT_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

// Beside a constant, GCC would compare and blend.
#if defined(__AVX512F__)
FUZZYEXT_INLINE Vec<float> min(Vec<float> a, Vec<float> b) { return _mm512_maskz_min_ps(-1, a, b); }
FUZZYEXT_INLINE Vec<float> max(Vec<float> a, Vec<float> b) { return _mm512_maskz_max_ps(-1, a, b); }
#elif defined(__AVX2__)
FUZZYEXT_INLINE Vec<float> min(Vec<float> a, Vec<float> b) { return _mm256_min_ps(a, b); }
FUZZYEXT_INLINE Vec<float> max(Vec<float> a, Vec<float> b) { return _mm256_max_ps(a, b); }
#endif

template <int Step, class V, size_t... I>
FUZZYEXT_INLINE V swap_lanes(V v, std::index_sequence<I...>) {
#ifdef __clang__
  return __builtin_shufflevector(v, v, (I ^ Step)...);
#else
  return __builtin_shuffle(v, Vec<IntLike<Lane<V>>>{(I ^ Step)...});
#endif
}

// Folds the lanes pairwise with `op`, a function of two vectors.
template <class V, class Op, int Step = kLanes<Lane<V>> / 2>
FUZZYEXT_INLINE Lane<V> reduce(V v, Op op) {
  v = op(v, swap_lanes<Step>(v, std::make_index_sequence<kLanes<Lane<V>>>{}));
  if constexpr (Step == 1) {
    return v[0];
  } else {
    return reduce<V, Op, Step / 2>(v, op);
  }
}
template <class V>
FUZZYEXT_INLINE Lane<V> reduce_sum(V v) {
  return reduce(v, [](V a, V b) { return a + b; });
}
template <class V>
FUZZYEXT_INLINE Lane<V> reduce_min(V v) {
  return reduce(v, [](V a, V b) { return min(a, b); });
}
template <class V>
FUZZYEXT_INLINE Lane<V> reduce_max(V v) {
  return reduce(v, [](V a, V b) { return max(a, b); });
}

// Bit i is set where a[i] > b[i], which NaN never is.
FUZZYEXT_INLINE uint32_t bits_above(Vec<float> a, Vec<float> b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ));
#else
  return reduce_sum((a > b) & (1 << lane_index<float>()));
#endif
}

FUZZYEXT_INLINE Vec<float> abs(Vec<float> x) { return (Vec<float>)((Vec<int32_t>)x & INT32_MAX); }

FUZZYEXT_INLINE Vec<float> sqrt(Vec<float> x) {
  FUZZYEXT_UNROLL for (int i = 0; i < kLanes<float>; ++i) x[i] = std::sqrt(x[i]);
  return x;
}

// The nearest whole number, for |x| < 2^22.
FUZZYEXT_INLINE Vec<float> round(Vec<float> x) { return (x + 0x1.8p23f) - 0x1.8p23f; }

// 2^x to a relative 3e-7, for x up to 127. Under -125.5 it is exactly 0, never subnormal.
FUZZYEXT_INLINE Vec<float> exp2(Vec<float> x) {
  const Vec<float> shifted = x + 0x1.8p23f;  // its low bits hold round(x)
  const Vec<float> f = x - (shifted - 0x1.8p23f);
  Vec<float> p = f * 1.3276472e-3f + 9.6755413e-3f;
  p = p * f + 5.5507133e-2f;
  p = p * f + 2.4022120e-1f;
  p = p * f + 6.9314697e-1f;
  p = p * f + 1.0f;
  const auto scale = (Vec<float>)(((Vec<uint32_t>)shifted + 127) << 23);
  return x < -125.5f ? Vec<float>{} : p * scale;
}

// log2(x) for normal positive x, to an absolute 2e-7 beyond rounding.
FUZZYEXT_INLINE Vec<float> log2(Vec<float> x) {
  const Vec<int32_t> exponent = ((Vec<int32_t>)x - 0x3f3504f3) >> 23;  // mantissa in [.707, 1.414)
  const auto mantissa = (Vec<float>)((Vec<uint32_t>)x - ((Vec<uint32_t>)exponent << 23));
  const Vec<float> s = (mantissa - 1.0f) / (mantissa + 1.0f), s2 = s * s;
  const Vec<float> p = ((s2 * 0.43425594f + 0.57658454f) * s2 + 0.96180076f) * s2 + 2.88539007f;
  return s * p + __builtin_convertvector(exponent, Vec<float>);
}

// 2^x to rounding, for x up to 1023. Under -1021.5 it is exactly 0.
FUZZYEXT_INLINE Vec<double> exp2(Vec<double> x) {
  const Vec<double> shifted = x + 0x1.8p52;
  const Vec<double> f = (x - (shifted - 0x1.8p52)) * 0.6931471805599453;
  Vec<double> p{};
  double coefficient = 1.0 / 6227020800;  // Taylor's, from 1 / 13! down
  FUZZYEXT_UNROLL for (int n = 13; n > 1; coefficient *= n--) p = p * f + coefficient;
  p = (p * f + 1.0) * f + 1.0;
  const auto scale = (Vec<double>)(((Vec<uint64_t>)shifted + 1023) << 52);
  return x < -1021.5 ? Vec<double>{} : p * scale;
}

// log2(x) to rounding, for normal positive x.
FUZZYEXT_INLINE Vec<double> log2(Vec<double> x) {
  constexpr uint64_t kOne = 0x3ff0000000000000, kRootHalf = 0x3fe6a09e667f3bcd;
  const Vec<uint64_t> biased = ((Vec<uint64_t>)x + (kOne - kRootHalf)) >> 52;
  const auto mantissa = (Vec<double>)((Vec<uint64_t>)x - (biased << 52) + kOne);
  const Vec<double> exponent = (Vec<double>)(biased | 0x4330000000000000) - (0x1p52 + 1023);
  const Vec<double> s = (mantissa - 1.0) / (mantissa + 1.0), s2 = s * s;
  Vec<double> p{};  // the series of atanh(s) / s
  FUZZYEXT_UNROLL for (int n = 21; n > 0; n -= 2) p = p * s2 + 1.0 / n;
  return s * p * 2.8853900817779268 + exponent;
}

struct MultiplyAdd {
  template <class V>
  FUZZYEXT_INLINE V operator()(V sum, V a, V b) const {
    return sum + a * b;
  }
};

struct Nothing {
  void operator()() const {}
};

// The register tile of a matrix product: sum[r][v] += a[r, k] * b[k, vector v] over k < depth.
// a[r, k] is a[r * a_row + k * a_step], and row k of b starts at b + k * b_step. `meanwhile` is
// called for each k.
template <int Rows, int Vectors, class T, class Op = MultiplyAdd, class Meanwhile = Nothing>
FUZZYEXT_INLINE void multiply_tile(Vec<T> (&sum)[Rows][Vectors], const T* a, int64_t a_row,
                                   int64_t a_step, const T* b, int64_t b_step, int64_t depth,
                                   Op op = {}, const Meanwhile& meanwhile = {}) {
  for (int64_t k = 0; k < depth; ++k, a += a_step, b += b_step) {
    meanwhile();
    Vec<T> right[Vectors];
    FUZZYEXT_UNROLL for (int v = 0; v < Vectors; ++v) right[v] = load(b + v * kLanes<T>);
    FUZZYEXT_UNROLL for (int r = 0; r < Rows; ++r) {
      const Vec<T> left = splat(a[r * a_row]);
      FUZZYEXT_UNROLL for (int v = 0; v < Vectors; ++v) sum[r][v] = op(sum[r][v], left, right[v]);
    }
  }
}

// Covers [0, count) with tiles of Size and one smaller: body(first, std::integral_constant size).
template <int Size, class Body>
FUZZYEXT_INLINE void for_tiles(int64_t count, const Body& body, int64_t first = 0) {
  for (; first + Size <= count; first += Size) body(first, std::integral_constant<int, Size>{});
  if constexpr (Size > 1) {
    if (first < count) for_tiles<Size - 1>(count, body, first);
  }
}

// Treats subnormal numbers as zero on this thread while it lives: they are up to 100x slower.
class FlushSubnormals {
#ifdef __x86_64__
  const unsigned saved_ = __builtin_ia32_stmxcsr();

 public:
  FlushSubnormals() { __builtin_ia32_ldmxcsr(saved_ | 0x8040); }
  ~FlushSubnormals() { __builtin_ia32_ldmxcsr(saved_); }
#else
 public:
  FlushSubnormals() {}
#endif
};

}  // namespace
}  // namespace fuzzyext
