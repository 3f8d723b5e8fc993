// The max-pooled levels of a batch and their gradients, holding real steps only.
//
// Rows are padded to whole vectors. Where they need no padding, level 0 is the op's own input and
// output. Tasks that share a group each add to their own copy of the gradient.
#pragma once

#include <vector>

#include "../loss.h"
#include "simd.h"

namespace fuzzyext {
namespace {

template <class T>
class Pyramid {
 public:
  const int64_t features;  // padded

  Pyramid(const ContrastiveLoss<T>& args, int levels, int copies, Context& context)
      : features(round_up(args.batch.features, kLanes<T>)),
        args_(args),
        levels_(levels),
        copies_(args.gradients ? copies : 0),
        in_place_(features == args.batch.features),
        start_(int64_t{levels} * args.batch.series) {
    // Level 0 comes last, so that the first copies can leave it out.
    int64_t all = 0, pooled = 0;
    for (int level = levels - 1; level >= 0; --level) {
      pooled = all;
      for (int32_t i = 0; i < args.batch.series; ++i) {
        start_[int64_t{level} * args.batch.series + i] = all;
        all += args.views * steps(level, i) * features;
      }
    }
    first_copy_ = in_place_ ? pooled : all;
    further_copy_ = all;
    values_ = context.scratch<T>(first_copy_ + (copies_ ? first_copy_ + (copies_ - 1) * all : 0));
  }

  int64_t steps(int level, int32_t series) const { return args_.batch.length(series) >> level; }

  const T* values(int level, int32_t series, int view) const {
    if (level == 0 && in_place_) return input(series, view);
    return values_ + offset(level, series, view);
  }

  // Null where no gradient is wanted.
  T* gradient(int level, int32_t series, int view, int copy) const {
    if (copies_ == 0) return nullptr;
    if (level == 0 && in_place_ && copy == 0) return output(series, view);
    const int64_t before = copy ? first_copy_ + (copy - 1) * further_copy_ : 0;
    return values_ + first_copy_ + before + offset(level, series, view);
  }

  void pool(int32_t series, int view) const {
    if (!in_place_) {
      T* padded = values_ + offset(0, series, view);
      std::memset(padded, 0, steps(0, series) * features * sizeof(T));
      copy_rows(padded, features, input(series, view), args_.batch.features, steps(0, series));
    }
    for (int level = 1; level < levels_; ++level) {
      const T* below = values(level - 1, series, view);
      T* out = values_ + offset(level, series, view);
      for_pooled(level, series, [=](int64_t at, int64_t earlier, int64_t later) {
        store(out + at, max(load(below + later), load(below + earlier)));
      });
    }
  }

  // Passes the gradient down the levels to the op's output. A tie goes to the earlier step.
  void unpool(int32_t series, int view) const {
    for (int level = levels_ - 1; level >= 0; --level) {
      T* here = gradient(level, series, view, 0);
      for (int copy = 1; copy < copies_; ++copy) {
        add_rows(here, gradient(level, series, view, copy), steps(level, series));
      }
      if (level == 0) break;
      const T* below = values(level - 1, series, view);
      T* out = gradient(level - 1, series, view, 0);
      for_pooled(level, series, [=](int64_t at, int64_t earlier, int64_t later) {
        const auto later_wins = load(below + later) > load(below + earlier);
        const Vec<T> passed = load(here + at), none{};
        store(out + earlier, load(out + earlier) + (later_wins ? none : passed));
        store(out + later, load(out + later) + (later_wins ? passed : none));
      });
    }
    const int64_t n = steps(0, series), width = args_.batch.features;
    T* out = output(series, view);
    if (!in_place_) copy_rows(out, width, gradient(0, series, view, 0), features, n);
    std::memset(out + n * width, 0, (args_.batch.steps - n) * width * sizeof(T));
  }

  void add_rows(T* to, const T* from, int64_t rows) const {
    for (int64_t i = 0, end = rows * features; i < end; i += kLanes<T>) {
      store(to + i, load(to + i) + load(from + i));
    }
  }

 private:
  int64_t series_size() const { return int64_t{args_.batch.steps} * args_.batch.features; }
  const T* input(int32_t series, int view) const { return args_.z[view] + series * series_size(); }
  T* output(int32_t series, int view) const {
    return args_.gradients + (int64_t{view} * args_.batch.series + series) * series_size();
  }
  int64_t offset(int level, int32_t series, int view) const {
    return start_[int64_t{level} * args_.batch.series + series] +
           view * steps(level, series) * features;
  }

  void copy_rows(T* to, int64_t to_row, const T* from, int64_t from_row, int64_t rows) const {
    for (int64_t t = 0; t < rows; ++t) {
      std::memcpy(to + t * to_row, from + t * from_row, args_.batch.features * sizeof(T));
    }
  }

  // Calls visit with the offset of each vector of a level, and of its two sources in the one below.
  template <class Visit>
  FUZZYEXT_INLINE void for_pooled(int level, int32_t series, const Visit& visit) const {
    const int64_t n = steps(level, series), row = features;
    for (int64_t t = 0; t < n; ++t) {
      for (int64_t d = 0; d < row; d += kLanes<T>) {
        visit(t * row + d, 2 * t * row + d, (2 * t + 1) * row + d);
      }
    }
  }

  const ContrastiveLoss<T>& args_;
  const int levels_, copies_;
  const bool in_place_;
  std::vector<int64_t> start_;  // [level, series]
  int64_t first_copy_, further_copy_;
  T* values_;
};

}  // namespace
}  // namespace fuzzyext
