// sums[k] = sum over rows of w u^m x, with the total weights and the objective, in one pass.
//
// For each tile of its rows, a task finds the weights and adds the rows, less a shift, to sums in
// T. Every few tiles these move to the task's float64 partial.
#include <optional>

#include "fcm_rough.h"

namespace fuzzyext {
namespace {

// The k-means step of a tile. It declines, and adds nothing, at a tie or a non-finite distance.
template <class T>
bool add_hard(const FcmInput<T>& in, int64_t problem, int64_t first, Columns<T> distances,
              Accumulator<T>& accumulator) {
  using Label = IntLike<T>;
  Label labels[kRows];
  T weights[kRows];
  Vec<T> objective{}, doubt{};
  for (int v = 0; v < kRowVectors<T>; ++v) {
    const auto row = distances.lanes(v);
    Vec<T> least = row[0], second = splat(std::numeric_limits<T>::infinity()), sum = least;
    Vec<Label> label{};
    for (int64_t k = 1; k < in.clusters; ++k) {
      label = row[k] < least ? splat(static_cast<Label>(k)) : label;
      second = min(second, max(row[k], least));
      least = min(row[k], least);
      sum += row[k];
    }
    doubt += second == least ? splat(T(1)) : T(0) * sum;
    const Vec<T> weight = sample_weights(in, problem, first, v);
    objective += weight * least;
    store(labels + v * kLanes<T>, label);
    store(weights + v * kLanes<T>, weight);
  }
  if (reduce_sum(doubt) != 0) return false;
  accumulator.add_objective(objective);
  const Accumulator<T> copy = accumulator;  // which the stores cannot alias
  const T* x = in.x[problem] + first * in.features;
  for (int64_t r = 0, rows = min(kRows, in.rows - first), features = in.features; r < rows; ++r) {
    copy.add_row(labels[r], weights[r], x + r * features);
  }
  return true;
}

template <class T>
struct Buffers {
  Buffers(const FcmInput<T>& in, int64_t group, typename Plan<T>::Memory& memory)
      : x(memory.columns(in.features)),
        spare(memory.columns(in.features)),
        values(memory.columns(in.clusters)) {
    for (int64_t i = 0; i < group; ++i) accumulators[i] = Accumulator<T>(in, memory);
    if constexpr (std::is_same_v<T, float>) {
      if (RoughSums::suits(in)) rough.emplace(in, memory);
    }
  }
  Columns<T> x, spare, values;
  Accumulator<T> accumulators[Plan<T>::kGroup];
  std::optional<RoughSums> rough;  // for a group of one
};

// Adds a tile under given memberships, which need no transposing.
template <class T>
void add_given(const FcmInput<T>& in, const Fuzzifier<T> fuzzifier, int64_t problem, int64_t first,
               const Buffers<T>& b, const Accumulator<T>& accumulator, Prefetcher ahead) {
  const int64_t rows = min(kRows, in.rows - first), clusters = in.clusters;
  const T* memberships = in.memberships[problem] + first * clusters;
  const int64_t to_next = first + 2 * kRows <= in.rows ? kRows * clusters : 0;
  T* weights = b.values.data;  // [rows, K]
  for_vectors<T>(rows * clusters, [&](int64_t i, auto read) FUZZYEXT_INLINE_LAMBDA {
    __builtin_prefetch(memberships + to_next + i);
    store(weights + i, fuzzifier.weight(read(memberships + i), splat(T(1))));
  });
  for (int64_t r = 0; in.sample_weight.data && r < rows; ++r) {
    const T weight = in.sample_weight[problem][first + r];
    for (int64_t k = 0; k < clusters; ++k) weights[r * clusters + k] *= weight;
  }
  for_vectors<T>(clusters, [&](int64_t k, auto read) FUZZYEXT_INLINE_LAMBDA {
    Vec<T> totals{};
    for (int64_t r = 0; r < rows; ++r) totals += read(weights + r * clusters + k);
    for (int i = 0; i < lanes_left<T>(clusters - k); ++i) accumulator.add_total(k + i, totals[i]);
  });
  accumulator.add_products({weights, 1, clusters}, in.x[problem] + first * in.features, rows,
                           b.spare.data, ahead);
}

template <class T>
void add_tile(const FcmInput<T>& in, const Fuzzifier<T> fuzzifier, int64_t problem, int64_t first,
              Buffers<T>& b, Accumulator<T>& accumulator, Prefetcher ahead) {
  if constexpr (std::is_same_v<T, float>) {
    if (b.rough && b.rough->add(in, fuzzifier, problem, first, b.x, b.values, b.spare.data,
                                accumulator, ahead))
      return;
  }
  if (in.memberships.data) {
    if (!accumulator.narrow())
      return add_given(in, fuzzifier, problem, first, b, accumulator, ahead);
    b.values.read(in.memberships[problem] + first * in.clusters, in.rows - first, in.clusters);
    for (int v = 0; v < kRowVectors<T>; ++v) {
      const auto row = b.values.lanes(v);
      const Vec<T> weight = sample_weights(in, problem, first, v);
      for (int64_t k = 0; k < in.clusters; ++k) row[k] = fuzzifier.weight(row[k], weight);
    }
  } else {
    distances(in, problem, b.x, b.values, std::exchange(ahead, {}));
    if (in.m == 1 && !accumulator.narrow() && add_hard(in, problem, first, b.values, accumulator)) {
      return;
    }
    Vec<T> objective{};
    for (int v = 0; v < kRowVectors<T>; ++v) {
      objective += fuzzifier.weights(b.values.lanes(v), sample_weights(in, problem, first, v));
    }
    accumulator.add_objective(objective);
  }
  accumulator.add(b.values, in.x[problem] + first * in.features, min(kRows, in.rows - first), b.x,
                  b.spare.data, ahead);
}

template <class T>
void write_sums(const FcmSums<T> a, int64_t problem, const double* sums) {
  constexpr int64_t kRun = 256;
  const int64_t clusters = a.in.clusters, features = a.in.features;
  const double* totals = sums + clusters * features;
  for (int64_t first = 0; first < features; first += kRun) {
    const int64_t count = min(kRun, features - first);
    T shift[kRun];
    find_shift(a.in, problem, first, count, shift);
    for (int64_t k = 0; k < clusters; ++k) {
      const int64_t at = k * features + first;
      const double total = totals[k];
      for (int64_t d = 0; d < count; ++d) {
        write_sum(a, problem, at + d, sums[at + d], total, shift[d]);
      }
    }
  }
  if (a.totals) std::memcpy(a.totals + problem * clusters, totals, clusters * sizeof(double));
  write_objective(a, problem, totals[clusters]);
}

template <class T>
void sums(const FcmSums<T>& a, Context& context) {
  const FcmInput<T>& in = a.in;
  const Fuzzifier<T> fuzzifier(in);
  bool share_tiles = true;
  if constexpr (std::is_same_v<T, float>) share_tiles = !RoughSums::suits(in);
  const Plan<T> plan(in, context, share_tiles);
  double* partials = plan.allocate_partials();
  const auto carve = [&](auto& memory) { return Buffers<T>(in, plan.group, memory); };
  plan.run(carve, [&](const Task& task, Buffers<T> b) {
    const int64_t leader = task.first_problem, count = task.end_problem - leader;
    Accumulator<T>* accumulators = b.accumulators;
    for (int64_t i = 0; i < count; ++i) {
      accumulators[i].start(in, leader + i, plan.partial(partials, leader + i, task.part));
    }
    if constexpr (std::is_same_v<T, float>) {
      if (b.rough) b.rough->start(in, leader, accumulators->shift(), b.spare);
    }
    for (int64_t first = task.first_row; first < task.end_row; first += kRows) {
      if (!in.memberships.data || accumulators->narrow()) {
        b.x.read(in.x[leader] + first * in.features, in.rows - first, in.features);
      }
      const int64_t done = first + kRows - task.first_row;
      const bool flush =
          first + kRows >= task.end_row || done % accumulators->rows_between_flushes() == 0;
      for (int64_t i = 0; i < count; ++i) {
        const Prefetcher ahead = i ? Prefetcher() : Prefetcher(in, leader, first);
        add_tile(in, fuzzifier, leader + i, first, b, accumulators[i], ahead);
        if (flush) accumulators[i].flush();
      }
    }
  });
  plan.merge(partials, [&](int64_t problem, const double* sum) { write_sums(a, problem, sum); });
}

}  // namespace

FUZZYEXT_KERNEL(FcmSums<float>, sums)
FUZZYEXT_KERNEL(FcmSums<double>, sums)

}  // namespace fuzzyext
