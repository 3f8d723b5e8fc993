// FCACC's hierarchical contrastive loss: its arguments and its weights.
//
// The views are b, c and a, numbered 0, 1 and 2; view 0 forms a pair with each other view. A block
// is the similarities of one view's anchors to one view's keys, plain and mixed. Blocks are summed
// apart, so that both pairs share block (0, 0).
#pragma once

#include "mixing.h"

namespace fuzzyext {

constexpr int kMaxViews = 3;

template <class T>
struct ContrastiveLoss {
  Batch batch;
  int views;
  const T* z[kMaxViews];  // each [B, L, D]
  T mix;                  // unused where batch.seed is null
  double temperature;
  bool cluster_pairs;
  T* loss;       // []
  T* gradients;  // [views, B, L, D], or null
};

// Whether the anchors of one view meet the keys of another, or the same.
FUZZYEXT_SHARED bool has_block(int anchor_view, int key_view) {
  return anchor_view == 0 || key_view == 0 || anchor_view == key_view;
}

// The levels of a hierarchy whose longest series has `steps`.
FUZZYEXT_SHARED int count_levels(int32_t steps) {
  int levels = 0;
  while (steps >> levels) ++levels;
  return levels;
}

// The weight of each of a term's `anchors` in the whole loss.
FUZZYEXT_SHARED double anchor_weight(int levels, int64_t anchors) {
  return anchors ? 0.5 / (static_cast<double>(levels) * static_cast<double>(anchors)) : 0;
}

}  // namespace fuzzyext
