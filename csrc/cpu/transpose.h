// Moves up to kLanes rows of a matrix into the lanes of vectors, one vector a column, and back.
#pragma once

#include "matrix.h"

namespace fuzzyext {
namespace {

// to[c * step + r] = from[min(r, rows - 1) * width + c] for r < kLanes. `to` must have room for
// `width` rounded up to whole vectors.
template <class T>
FUZZYEXT_INLINE void transpose_in(const T* from, int64_t rows, int64_t width, T* to, int64_t step) {
  constexpr int kSize = kLanes<T>, kFew = kSize < 4 ? kSize : 4;
  const auto move = [&](int64_t column, auto outputs, auto read) FUZZYEXT_INLINE_LAMBDA {
    constexpr int kOutputs = outputs;
    Vec<T> square[kSize];
    FUZZYEXT_UNROLL for (int r = 0; r < kSize; ++r) square[r] = read(r);
    transpose_square(square);
    FUZZYEXT_UNROLL for (int c = 0; c < kOutputs; ++c) store(to + (column + c) * step, square[c]);
  };
  constexpr std::integral_constant<int, kSize> all;
  for (int64_t column = 0; column < width; column += kSize) {
    const T* corner = from + column;
    // Whole vectors may run on into the next rows, but not past the last.
    if (rows < kSize || (kSize - 1) * width + column + kSize > rows * width) {
      const int count = static_cast<int>(min<int64_t>(kSize, width - column));
      move(column, all, [&](int64_t r) { return load(corner + min(r, rows - 1) * width, count); });
    } else if (width - column <= kFew) {
      move(column, std::integral_constant<int, kFew>{},
           [&](int r) { return load(corner + r * width); });
    } else {
      move(column, all, [&](int r) { return load(corner + r * width); });
    }
  }
}

// to[r * width + c] = from[c * step + r] for r < min(rows, kLanes).
template <class T>
FUZZYEXT_INLINE void transpose_out(const T* from, int64_t step, T* to, int64_t rows,
                                   int64_t width) {
  for (int64_t column = 0; column < width; column += kLanes<T>) {
    const int count = static_cast<int>(min<int64_t>(kLanes<T>, width - column));
    Vec<T> square[kLanes<T>];
    FUZZYEXT_UNROLL for (int c = 0; c < kLanes<T>; ++c) {
      square[c] = load(from + (column + c) * step);
    }
    transpose_square(square);
    FUZZYEXT_UNROLL for (int r = 0; r < kLanes<T>; ++r) {
      if (r < rows) store(to + r * width + column, square[r], count);
    }
  }
}

}  // namespace
}  // namespace fuzzyext
