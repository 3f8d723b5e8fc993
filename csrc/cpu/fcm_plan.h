// How the fuzzy c-means kernels divide their work. The division follows from the shapes alone,
// so no result depends on the number of threads.
#pragma once

#include <bit>

#include "fcm_tile.h"

namespace fuzzyext {
namespace {

// A task owns one part of the rows, for one or more problems.
struct Task {
  int64_t first_problem, end_problem, part, first_row, end_row;
};

template <class T>
class Plan {
 public:
  // Problems that share x, as restarts do, can share each transposed tile.
  Plan(const FcmInput<T>& in, Context& context, bool share_tiles) : in_(in), context_(context) {
    constexpr int64_t kGroupedSums = 1 << 14, kEnoughTasks = 128;
    const bool grouped = share_tiles && in.x.stride == 0 && partial_size(in) <= kGroupedSums;
    group = grouped ? min(in.problems, kGroup) : 1;
    groups_ = ceil_div(in.problems, group);
    tiles_ = ceil_div(in.rows, kRows);
    // Each part costs a set of sums, so their number grows more slowly than the rows.
    const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(tiles_)));
    const int64_t most = min(root, min(ceil_div(kEnoughTasks, groups_), partial_budget(in)));
    parts = std::bit_floor(static_cast<uint64_t>(max<int64_t>(1, most)));
    const int64_t work = in.problems * tiles_ * kRows * (in.clusters + 4) * (in.features + 12);
    workers_ = work < kSmallWork ? 1 : min<int64_t>(context.threads(), groups_ * parts);
  }

  static constexpr int64_t kGroup = 16;
  int64_t group, parts;

  // Memory for each worker, handed out in whole cache lines.
  class Memory {
   public:
    explicit Memory(T* start) : start_(start) {}
    T* take(int64_t count) {
      T* piece = start_ ? start_ + used : nullptr;
      used += round_up(count, 64 / sizeof(T));
      return piece;
    }
    Columns<T> columns(int64_t count) { return {take(Columns<T>::size(count))}; }
    int64_t used = 0;

   private:
    T* start_;
  };

  // Calls body(task, buffers) for each task, with buffers = carve(memory) in the worker's memory.
  template <class Carve, class Body>
  void run(const Carve& carve, const Body& body) const {
    Memory dry_run(nullptr);
    carve(dry_run);
    T* start = context_.scratch<T>(dry_run.used * workers_);
    for_each(groups_ * parts, workers_ > 1, [&](int64_t index, int worker) {
      const FlushSubnormals flush;
      const int64_t problem = index / parts * group, part = index % parts;
      Memory memory(start + worker * dry_run.used);
      body(Task{problem, min(problem + group, in_.problems), part, row(part), row(part + 1)},
           carve(memory));
    });
  }

  // Zeroed by the task that owns it.
  double* partial(double* partials, int64_t problem, int64_t part) const {
    return partials + (problem * parts + part) * partial_size(in_);
  }
  double* allocate_partials() const {
    return context_.scratch<double>(in_.problems * parts * partial_size(in_));
  }

  // Adds each problem's partials in order, and calls write(problem, their sum).
  template <class Write>
  void merge(double* partials, const Write& write) const {
    const int64_t size = partial_size(in_);
    for_each(in_.problems, in_.problems * size > kSmallWork / 32, [&](int64_t problem, int) {
      double* __restrict sum = partial(partials, problem, 0);
      for (int64_t part = 1; part < parts; ++part) {
        const double* __restrict other = partial(partials, problem, part);
        for (int64_t i = 0; i < size; ++i) sum[i] += other[i];
      }
      write(problem, sum);
    });
  }

 private:
  static constexpr int64_t kSmallWork = 1 << 19;  // done before another thread wakes

  int64_t row(int64_t part) const { return min(in_.rows, tiles_ * part / parts * kRows); }

  template <class Body>
  void for_each(int64_t count, bool threaded, const Body& body) const {
    if (threaded) return context_.parallel_for(count, body);
    for (int64_t i = 0; i < count; ++i) body(i, 0);
  }

  const FcmInput<T>& in_;
  Context& context_;
  int64_t groups_, tiles_, workers_;
};

}  // namespace
}  // namespace fuzzyext
