// The backward passes of the memberships and of the centres, a tile of rows at a time.
//
// Memberships: with the slopes s of fcm_math.h, grad_x[i] = sum over k of s[i, k] (x[i] - c[k]),
// and grad_centers[k] is minus the same sum over i. Centres: grad_x[i] = sum of w u^m pull[k].
#include <array>

#include "fcm_plan.h"

namespace fuzzyext {
namespace {

// to[k * step + i] += lanes[k][i] for i < count.
template <class T>
__attribute__((noinline)) void add_lanes(const T (*lanes)[kLanes<T>], int vectors, int count,
                                         double* to, int64_t step) {
  for (int k = 0; k < vectors; ++k, to += step) {
    if (count == kLanes<T>) {
      for (int i = 0; i < kLanes<T>; ++i) to[i] += lanes[k][i];
    } else {
      for (int i = 0; i < count; ++i) to[i] += lanes[k][i];
    }
  }
}

// Sums factors[k][r] * term(x[r], points[k]) over k into by_row [rows, D] if ByRow, and over r
// onto by_cluster [K, D] if ByCluster.
template <bool ByRow, bool ByCluster, class T, class Term>
void spread(const FcmInput<T>& in, Columns<T> factors, const T* x, int64_t rows, const T* points,
            T* by_row, double* by_cluster, Term term) {
  const int64_t features = in.features;
  for (int64_t d = 0; d < features; d += kLanes<T>) {
    const int count = lanes_left<T>(features - d);
    Vec<T> slice[kRows], row_sum[kRows];
    for (int64_t r = 0; r < rows; ++r) {
      slice[r] = load(x + r * features + d, count);
      row_sum[r] = Vec<T>{};
    }
    for_tiles<2 * kTileVectors>(in.clusters, [&](int64_t first, auto tile) {
      constexpr int kSize = tile;
      Vec<T> point[kSize], cluster_sum[kSize] = {};
      FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) {
        point[k] = load(points + (first + k) * features + d, count);
      }
      for (int64_t r = 0; r < rows; ++r) {
        if (ByRow && first == 0) __builtin_prefetch(by_row + r * features + d, /*rw=*/1);
        Vec<T> sum = row_sum[r];
        FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) {
          const Vec<T> factor = splat(factors[first + k][r]), value = term(slice[r], point[k]);
          if constexpr (ByRow) sum += factor * value;
          if constexpr (ByCluster) cluster_sum[k] += factor * value;
        }
        if constexpr (ByRow) row_sum[r] = sum;
      }
      if constexpr (ByCluster) {
        T lanes[kSize][kLanes<T>];
        FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) store(lanes[k], cluster_sum[k]);
        add_lanes<T>(lanes, kSize, count, by_cluster + first * features + d, features);
      }
    });
    if constexpr (ByRow) {
      for (int64_t r = 0; r < rows; ++r) store(by_row + r * features + d, row_sum[r], count);
    }
  }
}

// The columns of x, of a value for each cluster, and of an [N, K] input.
template <class T>
auto three_buffers(const FcmInput<T>& in) {
  return [&in](auto& memory) {
    return std::array{memory.columns(in.features), memory.columns(in.clusters),
                      memory.columns(in.clusters)};
  };
}

template <class T>
void memberships_backward(const FcmMembershipsBackward<T>& a, Context& context) {
  const FcmInput<T>& in = a.in;
  const Fuzzifier<T> fuzzifier(in);
  const Plan<T> plan(in, context, /*share_tiles=*/false);
  double* partials = a.grad_centers ? plan.allocate_partials() : nullptr;
  plan.run(three_buffers(in), [&](const Task& task, auto buffers) {
    const auto [columns, slopes, grad] = buffers;
    const int64_t problem = task.first_problem;
    double* partial = partials ? plan.partial(partials, problem, task.part) : nullptr;
    if (partial) std::memset(partial, 0, partial_size(in) * sizeof(double));
    for (int64_t first = task.first_row; first < task.end_row; first += kRows) {
      const int64_t row = problem * in.rows + first, rows = min(kRows, in.rows - first);
      const T *x = in.x[problem] + first * in.features, *centers = in.centers[problem];
      columns.read(x, in.rows - first, in.features);
      grad.read(a.grad + row * in.clusters, in.rows - first, in.clusters);
      distances(in, problem, columns, slopes, Prefetcher(in, problem, first));
      for (int v = 0; v < kRowVectors<T>; ++v) {
        fuzzifier.slopes(slopes.lanes(v), grad.const_lanes(v));
      }
      T* grad_x = a.grad_x ? a.grad_x + row * in.features : nullptr;
      constexpr auto difference = [](Vec<T> point, Vec<T> center) { return point - center; };
      using Difference = decltype(difference);
      const auto sum = !partial ? spread<true, false, T, Difference>
                       : grad_x ? spread<true, true, T, Difference>
                                : spread<false, true, T, Difference>;
      sum(in, slopes, x, rows, centers, grad_x, partial, difference);
    }
  });
  if (!partials) return;
  const int64_t size = in.clusters * in.features;
  plan.merge(partials, [&](int64_t problem, const double* sum) {
    for (int64_t i = 0; i < size; ++i) a.grad_centers[problem * size + i] = static_cast<T>(-sum[i]);
  });
}

template <class T>
void centers_backward(const FcmCentersBackward<T>& a, Context& context) {
  const FcmInput<T>& in = a.in;
  const Fuzzifier<T> fuzzifier(in);
  const Plan<T> plan(in, context, /*share_tiles=*/false);
  plan.run(three_buffers(in), [&](const Task& task, auto buffers) {
    const auto [columns, values, memberships] = buffers;
    const int64_t problem = task.first_problem;
    const T* pull = a.pull + problem * in.clusters * in.features;
    for (int64_t first = task.first_row; first < task.end_row; first += kRows) {
      const int64_t row = problem * in.rows + first, rows = min(kRows, in.rows - first);
      const T* x = in.x[problem] + first * in.features;
      memberships.read(in.memberships[problem] + first * in.clusters, in.rows - first, in.clusters);
      if (a.grad_memberships || a.grad_sample_weight) {
        columns.read(x, in.rows - first, in.features);
        measure(columns, in.centers[problem], in.clusters, in.features, values,
                Prefetcher(in, problem, first), [pull](Vec<T>, int64_t at) { return pull[at]; });
      }
      for (int v = 0; v * kLanes<T> < rows; ++v) {
        const Vec<T> grad_weight = fuzzifier.pull_back(
            values.lanes(v), a.offset + problem * in.clusters, memberships.const_lanes(v),
            sample_weights(in, problem, first, v), memberships.lanes(v));
        if (!a.grad_sample_weight) continue;
        store(a.grad_sample_weight + row + v * kLanes<T>, grad_weight,
              lanes_left<T>(rows - v * kLanes<T>));
      }
      if (a.grad_memberships) {
        memberships.write(a.grad_memberships + row * in.clusters, rows, in.clusters);
      }
      if (a.grad_x) {
        spread<true, false>(in, values, x, rows, pull, a.grad_x + row * in.features, nullptr,
                            [](Vec<T>, Vec<T> point) { return point; });
      }
    }
  });
}

}  // namespace

FUZZYEXT_KERNEL(FcmMembershipsBackward<float>, memberships_backward)
FUZZYEXT_KERNEL(FcmMembershipsBackward<double>, memberships_backward)
FUZZYEXT_KERNEL(FcmCentersBackward<float>, centers_backward)
FUZZYEXT_KERNEL(FcmCentersBackward<double>, centers_backward)

}  // namespace fuzzyext
