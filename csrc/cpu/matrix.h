// Products and transposes of matrices that fit in cache, with rows of whole vectors.
#pragma once

#include "simd.h"

namespace fuzzyext {
namespace {

// Element (i, j) is data[i * row + j * column].
template <class T>
struct Strided {
  const T* data;
  int64_t row, column;
};

// out [rows, columns] = a [rows, depth] * b [depth, columns], or += if `add`. `meanwhile` is
// called all along, as multiply_tile does.
template <class T, class Meanwhile = Nothing>
__attribute__((noinline)) void multiply(T* out, int64_t out_row, Strided<T> a, const T* b,
                                        int64_t b_row, int64_t rows, int64_t columns, int64_t depth,
                                        bool add, Meanwhile meanwhile = {}) {
  for_tiles<kTileVectors>(columns / kLanes<T>, [&](int64_t vector, auto vectors) {
    for_tiles<kTileRows>(rows, [&](int64_t row, auto tile_rows) {
      constexpr int kRows = tile_rows, kVectors = decltype(vectors)::value;
      Vec<T> sum[kRows][kVectors] = {};
      multiply_tile(sum, a.data + row * a.row, a.row, a.column, b + vector * kLanes<T>, b_row,
                    depth, MultiplyAdd{}, [&] { meanwhile(); });
      T* to = out + row * out_row + vector * kLanes<T>;
      FUZZYEXT_UNROLL for (int r = 0; r < kRows; ++r, to += out_row) {
        FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
          store(to + v * kLanes<T>, add ? load(to + v * kLanes<T>) + sum[r][v] : sum[r][v]);
        }
      }
    });
  });
}

// Swaps the lanes of `low` that have bit Step with those of `high` that lack it.
template <int Step, class V, size_t... I>
FUZZYEXT_INLINE void trade_lanes(V& low, V& high, std::index_sequence<I...>) {
  constexpr int kCount = sizeof...(I);
  const V a = low, b = high;
#ifdef __clang__
  low = __builtin_shufflevector(a, b, (I & Step ? kCount + I - Step : I)...);
  high = __builtin_shufflevector(a, b, (I & Step ? kCount + I : I + Step)...);
#else
  using Index = Vec<IntLike<Lane<V> > >;
  low = __builtin_shuffle(a, b, Index{(I & Step ? kCount + I - Step : I)...});
  high = __builtin_shuffle(a, b, Index{(I & Step ? kCount + I : I + Step)...});
#endif
}

// The widest exchange comes first, so that a caller who reads few rows pays for few.
template <class V, int Count, int Step = Count / 2>
FUZZYEXT_INLINE void transpose_square(V (&rows)[Count]) {
  FUZZYEXT_UNROLL for (int i = 0; i < Count; ++i) {
    if (i & Step) continue;
    trade_lanes<Step>(rows[i], rows[i | Step], std::make_index_sequence<Count>{});
  }
  if constexpr (Step > 1) transpose_square<V, Count, Step / 2>(rows);
}

// Calls put(j, i, vector) with each vector of the transpose of `from` [rows, columns]: the one
// that starts at (j, i). Rows missing from the last vector count as zero.
template <class T, class Put>
FUZZYEXT_INLINE void for_transposed(const T* from, int64_t from_row, int64_t rows, int64_t columns,
                                    const Put& put) {
  for (int64_t i = 0; i < rows; i += kLanes<T>) {
    for (int64_t j = 0; j < columns; j += kLanes<T>) {
      Vec<T> square[kLanes<T>];
      FUZZYEXT_UNROLL for (int r = 0; r < kLanes<T>; ++r) {
        square[r] = i + r < rows ? load(from + (i + r) * from_row + j) : Vec<T>{};
      }
      transpose_square(square);
      FUZZYEXT_UNROLL for (int r = 0; r < kLanes<T>; ++r) put(j + r, i, square[r]);
    }
  }
}

}  // namespace
}  // namespace fuzzyext
