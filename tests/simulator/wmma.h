// Tensor-core tiles of 16x16x16. Each lane holds eight elements in a scrambled order, so a kernel
// that guesses at the layout fails here as it might on a card.
#pragma once

#include "builtins.h"

namespace fuzzyext::cuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  static_assert(M == 16 && N == 16 && K == 16);
  static_assert(std::is_same_v<T, std::conditional_t<std::is_void_v<Layout>, float, __half>>);
  static constexpr int num_elements = 8;
  T x[num_elements];
};

using Sums = fragment<accumulator, 16, 16, 16, float>;

namespace detail {

// Where a lane's element lies in the tile, as 16 * row + column.
constexpr int position(int lane, int element) { return (8 * lane + element) * 37 % 256; }

inline const simulator::Exchange& whole_warp(char operation, const void* address) {
  const auto& all = simulator::warp_barrier(operation, reinterpret_cast<uintptr_t>(address));
  if (all.present != 0xffffffffu) simulator::fail("wmma needs all 32 lanes");
  return all;
}

// Calls visit(element, memory cell) for each of this lane's elements. All lanes have done so
// before any goes on, but what they wrote earlier needs a barrier of its own, as on the card.
template <class T, class Visit>
void visit_tile(T* tile, unsigned stride, bool by_rows, Visit visit) {
  if (reinterpret_cast<uintptr_t>(tile) % 32) simulator::fail("wmma tile is not 32-byte aligned");
  if (stride * sizeof(T) % 16) simulator::fail("wmma stride is not a multiple of 16 bytes");
  const int lane = simulator::lane();
  for (int element = 0; element < 8; ++element) {
    const int row = position(lane, element) / 16, column = position(lane, element) % 16;
    visit(element, tile[by_rows ? row * stride + column : column * stride + row]);
  }
  const auto& all = whole_warp('t', tile);
  if (all.values[lane] != all.values[0]) simulator::fail("lanes name different wmma tiles");
}

// The operands of the product that the running warp is at.
inline float left[256], right[256];

__attribute__((no_sanitize("address", "undefined"))) inline float dot(int row, int column) {
  float sum = 0;
  for (int k = 0; k < 16; ++k) sum += left[16 * row + k] * right[16 * k + column];
  return sum;
}

}  // namespace detail

inline void fill_fragment(Sums& sums, float value) { std::fill_n(sums.x, 8, value); }

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, __half, Layout>& to, const __half* tile,
                      unsigned stride) {
  detail::visit_tile(tile, stride, std::is_same_v<Layout, row_major>,
                     [&](int i, const __half& cell) { to.x[i] = cell; });
}

inline void load_matrix_sync(Sums& to, const float* tile, unsigned stride, layout_t layout) {
  detail::visit_tile(tile, stride, layout == mem_row_major,
                     [&](int i, const float& cell) { to.x[i] = cell; });
}

inline void store_matrix_sync(float* tile, const Sums& from, unsigned stride, layout_t layout) {
  detail::visit_tile(tile, stride, layout == mem_row_major,
                     [&](int i, float& cell) { cell = from.x[i]; });
}

template <class LayoutA, class LayoutB>
void mma_sync(Sums& result, const fragment<matrix_a, 16, 16, 16, __half, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, __half, LayoutB>& b, const Sums& addend) {
  const int lane = simulator::lane();
  for (int i = 0; i < 8; ++i) {
    detail::left[detail::position(lane, i)] = __half2float(a.x[i]);
    detail::right[detail::position(lane, i)] = __half2float(b.x[i]);
  }
  detail::whole_warp('m', nullptr);
  for (int i = 0; i < 8; ++i) {
    const int at = detail::position(lane, i);
    result.x[i] = addend.x[i] + detail::dot(at / 16, at % 16);
  }
  detail::whole_warp('m', nullptr);
}

}  // namespace fuzzyext::cuda::wmma
