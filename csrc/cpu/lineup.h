// The instance-level partners of a batch, step by step, in time linear in B.
#pragma once

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "../mixing.h"

namespace fuzzyext {
namespace {

inline void check_lengths(const Batch& batch) {
  for (int32_t i = 0; i < batch.series; ++i) {
    if (batch.length_fits(i)) continue;
    throw std::invalid_argument("lengths must be between 0 and the number of steps, " +
                                std::to_string(batch.steps) + ", but lengths[" + std::to_string(i) +
                                "] is " + std::to_string(batch.lengths[i]));
  }
}

// The series present at one step, in line. Each array has room for B values.
struct Line {
  static constexpr int kArrays = 3;
  Line(int32_t* memory, int64_t room)
      : series(memory), inside(memory + room), outside(memory + 2 * room) {}

  int32_t* series;
  int32_t *inside, *outside;  // places in the line
  int32_t size = 0;
  bool has_partners = false;
};

class Lineup {
 public:
  Lineup(const Batch& batch, int levels)
      : batch_(batch), family_(batch.series), order_(batch.series) {
    std::iota(family_.begin(), family_.end(), 0);
    std::iota(order_.begin(), order_.end(), 0);
    if (batch.labels) group_by_label();
    if (!batch.seed) return;
    keys_.resize(int64_t{levels} * batch.series);
    for (size_t k = 0; k < keys_.size(); ++k) {
      keys_[k] = batch.series_key(k / batch.series, k % batch.series);
    }
  }

  int32_t family(int32_t series) const { return family_[series]; }

  void draw(int level, int32_t t, Line& line) const {
    int32_t size = 0;
    for (const int32_t i : order_) {
      line.series[size] = i;
      size += t < batch_.length(i) >> level;
    }
    const auto family_at = [&](int32_t place) { return family_[line.series[place]]; };
    line.size = size;
    line.has_partners = batch_.seed && size > 0 && family_at(0) != family_at(size - 1);
    if (!line.has_partners) return;

    const uint32_t* keys = keys_.data() + int64_t{level} * batch_.series;
    for (int32_t start = 0, end = 0; start < size; start = end) {
      while (end < size && family_at(end) == family_at(start)) ++end;
      for (int32_t place = start; place < end; ++place) {
        const Partners drawn = draw_places(keys[line.series[place]], t, start, end - start, size);
        line.inside[place] = drawn.inside;
        line.outside[place] = drawn.outside;
      }
    }
  }

 private:
  template <class Key>
  void sort_by(const Key* key) {
    std::sort(order_.begin(), order_.end(),
              [&](int32_t a, int32_t b) { return key[a] != key[b] ? key[a] < key[b] : a < b; });
  }

  void group_by_label() {
    sort_by(batch_.labels);
    for (int32_t place = 1; place < batch_.series; ++place) {
      const int32_t i = order_[place], before = order_[place - 1];
      if (batch_.labelled(i) && batch_.labels[i] == batch_.labels[before]) {
        family_[i] = family_[before];
      }
    }
    sort_by(family_.data());
  }

  const Batch batch_;
  std::vector<int32_t> family_, order_;
  std::vector<uint32_t> keys_;
};

}  // namespace
}  // namespace fuzzyext
