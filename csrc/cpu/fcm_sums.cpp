// sums[k] = sum over rows of w u^m x, with the total weights and the objective, in one pass.
//
// For each tile of its rows, a task finds the weights and adds the rows, less a shift, to sums in
// T. Every few tiles these move to the task's float64 partial.
#include "fcm_accumulator.h"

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
  accumulator.add_to_nearest(labels, weights, in.x[problem] + first * in.features,
                             min(kRows, in.rows - first));
  return true;
}

template <class T>
struct Buffers {
  Buffers(const FcmInput<T>& in, int64_t group, typename Plan<T>::Memory& memory)
      : x(memory.columns(in.features)),
        spare(memory.columns(in.features)),
        values(memory.columns(in.clusters)) {
    for (int64_t i = 0; i < group; ++i) accumulators[i] = Accumulator<T>(in, memory);
  }
  Columns<T> x, spare, values;
  Accumulator<T> accumulators[Plan<T>::kGroup];
};

template <class T>
void add_tile(const FcmInput<T>& in, const Fuzzifier<T> fuzzifier, int64_t problem, int64_t first,
              const Buffers<T>& b, Accumulator<T>& accumulator, Prefetcher ahead) {
  if (in.memberships.data) {
    b.values.read(in.memberships[problem] + first * in.clusters, in.rows - first, in.clusters);
    for (int v = 0; v < kRowVectors<T>; ++v) {
      const auto row = b.values.lanes(v);
      const Vec<T> weight = sample_weights(in, problem, first, v);
      for (int64_t k = 0; k < in.clusters; ++k) row[k] = fuzzifier.weight(row[k], weight);
    }
  } else {
    distances(in, problem, b.x, b.values, ahead);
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
                  b.spare.data);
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
  const Plan<T> plan(in, context, /*share_tiles=*/true);
  double* partials = plan.allocate_partials();
  const auto carve = [&](auto& memory) { return Buffers<T>(in, plan.group, memory); };
  plan.run(carve, [&](const Task& task, Buffers<T> b) {
    const int64_t leader = task.first_problem, count = task.end_problem - leader;
    Accumulator<T>* accumulators = b.accumulators;
    for (int64_t i = 0; i < count; ++i) {
      accumulators[i].start(in, leader + i, plan.partial(partials, leader + i, task.part));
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
