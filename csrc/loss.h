// FCACC's hierarchical contrastive loss: its arguments, and the maths of one anchor.
//
// The views are b, c and a, numbered 0, 1 and 2; view 0 forms a pair with each other view. In both
// terms an anchor has positives and negatives, and its loss is
//
//   log(1 + sum of exp(negatives) / sum of exp(positives)).
//
// A block is the similarities of one view's anchors to one view's keys, plain and mixed. Blocks are
// summed apart, so that both pairs share block (0, 0). Logits are in base 2.
#pragma once

#include "mixing.h"

namespace fuzzyext {

constexpr int kMaxViews = 3;
constexpr double kLog2E = 1.4426950408889634074;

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

// The sum of 2^logit over some keys, as total * 2^top. With no keys, total is 0 and top is finite.
template <class V>
struct ExpSum {
  V top, total;
};

// An anchor's loss in one pair, in bits. Its derivative by a logit is 2^(logit - top) times `own`
// or `other` for a negative of that block, and times `positive` for a positive.
template <class V>
struct Contrast {
  V loss, own, other, positive;
};

// V is T or a vector of T, for which Math has exp2 and log2. NaN in a total reaches the loss.
template <class T, class Math, class V>
FUZZYEXT_SHARED Contrast<V> contrast(ExpSum<V> own, ExpSum<V> other, ExpSum<V> positive) {
  const V zero{}, one = zero + T(1);
  const V top = own.top > other.top ? own.top : other.top;
  const V own_scale = Math::exp2(own.top - top), other_scale = Math::exp2(other.top - top);
  const V sum = own_scale * own.total + other_scale * other.total;
  const V negatives = sum > zero ? sum : one;
  const V ratio = negatives / positive.total;
  const V gap = (top - positive.top) + Math::log2(ratio);

  // log2(1 + 2^gap) and its slope, exact to rounding even where the positives win by far.
  const V small = Math::exp2(gap > zero ? -gap : gap), rounded = one + small;
  const V tail = Math::log2(rounded) + (small - (rounded - one)) * T(kLog2E) / rounded;
  const V loss = sum > zero ? (gap > zero ? gap + tail : tail) : zero;
  const V slope = sum > zero ? (gap > zero ? one : small) / rounded : zero;
  return {loss + zero * (sum + positive.total), slope * own_scale / negatives,
          slope * other_scale / negatives, -slope / positive.total};
}

}  // namespace fuzzyext
