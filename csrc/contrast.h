// The maths of one anchor of the contrastive loss. In both terms, its loss is
//
//   log(1 + sum of exp(negatives) / sum of exp(positives)).
//
// Logits are in base 2. `Math` says what a value is: one anchor's in a CUDA thread, or a vector of
// anchors' on the CPU. It has the types Scalar, Value and Set, kLanes, and the functions splat,
// load, store, exp2 and log2.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernel.h"

namespace fuzzyext {

constexpr double kLog2E = 1.4426950408889634074;
template <class T>
constexpr T kLowest = sizeof(T) == sizeof(float) ? -FLT_MAX : -DBL_MAX;

// The sum of 2^logit over some keys, as total * 2^top. With no keys, total is 0 and top is kLowest.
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

// NaN in a total reaches the loss.
template <class Math, class V>
FUZZYEXT_SHARED Contrast<V> contrast(ExpSum<V> own, ExpSum<V> other, ExpSum<V> positive) {
  const V zero = Math::splat(0), one = Math::splat(1);
  const V top = own.top > other.top ? own.top : other.top;
  const V own_scale = Math::exp2(own.top - top), other_scale = Math::exp2(other.top - top);
  const V sum = own_scale * own.total + other_scale * other.total;
  const V negatives = sum > zero ? sum : one;
  const V gap = (top - positive.top) + Math::log2(negatives / positive.total);

  // log2(1 + 2^gap) and its slope, exact to rounding even where the positives win by far.
  const V small = Math::exp2(gap > zero ? -gap : gap), rounded = one + small;
  const V tail = Math::log2(rounded) + (small - (rounded - one)) * Math::splat(kLog2E) / rounded;
  const V loss = sum > zero ? (gap > zero ? gap + tail : tail) : zero;
  const V slope = sum > zero ? (gap > zero ? one : small) / rounded : zero;
  return {loss + zero * (sum + positive.total), slope * own_scale / negatives,
          slope * other_scale / negatives, -slope / positive.total};
}

// The members of a group, in the role of keys. A group is the steps of one series (time term) or
// the series at one step (instance term).
template <class Set>
struct Keys {
  int32_t size;
  // Keys in an anchor's set are its positives in the other view, and are left out in its own.
  // Members of a set are adjacent. The array is readable up to a whole vector.
  const Set* set;
  bool single_members;
  // Mixed key m is mix * key inside[m] + (1 - mix) * key outside[m], or `inside` is null. Anchors
  // of set barred[m] leave it out.
  const int32_t *inside, *outside;
  const Set* barred;
};

// One block's values for the anchors from `anchor` on, one to a lane. The rows of `logits` and
// `slopes` are keys, `stride` apart. The logit of a mixed key is a mix of two rows, so no hard
// negative is ever built.
template <class Math>
struct Column {
  using T = typename Math::Scalar;
  using V = typename Math::Value;

  Keys<typename Math::Set> keys;
  int32_t anchor;
  T mix;
  const T* logits;
  T* slopes;
  int64_t stride;

  // Leaves each key's part of the sum in `slopes`. A mixed key passes its part to its two sources.
  FUZZYEXT_SHARED ExpSum<V> sum_negatives() const {
    const Column c = *this;  // a copy, which no store can alias
    const auto set = Math::load(keys.set + anchor);
    const V no_key = Math::splat(-INFINITY);
    const T rest = 1 - mix;
    const auto plain = [&](int32_t k) { return set == c.keys.set[k] ? no_key : c.logit(k); };
    const auto mixed = [&](int32_t m) {
      const V logit = c.mix * c.logit(c.keys.inside[m]) + rest * c.logit(c.keys.outside[m]);
      return set == c.keys.barred[m] ? no_key : logit;
    };

    V top = Math::splat(kLowest<T>), mixed_top = top, total{};
    for (int32_t k = 0; k < c.keys.size; ++k) {
      top = larger(plain(k), top);
      if (c.keys.inside) mixed_top = larger(mixed(k), mixed_top);
    }
    top = larger(top, mixed_top);
    for (int32_t k = 0; k < c.keys.size; ++k) {
      const V share = Math::exp2(plain(k) - top);
      total += share;
      Math::store(c.slopes + k * c.stride, share);
    }
    for (int32_t m = 0; c.keys.inside && m < c.keys.size; ++m) {
      const V share = Math::exp2(mixed(m) - top);
      total += share;
      c.add_slope(c.keys.inside[m], c.mix * share);
      c.add_slope(c.keys.outside[m], rest * share);
    }
    return {top, total};
  }

  FUZZYEXT_SHARED ExpSum<V> sum_positives() const {
    const auto set = Math::load(keys.set + anchor);
    const int32_t begin = first_positive(), end = end_of_positives();
    V top = Math::splat(kLowest<T>), total{};
    for (int32_t k = begin; k < end; ++k) top = larger(set == keys.set[k] ? logit(k) : top, top);
    for (int32_t k = begin; k < end; ++k) total += positive_share(k, top);
    return {top, total};
  }

  FUZZYEXT_SHARED void scale_negatives(V factor) const {
    const Column c = *this;
    for (int64_t at = 0; at < c.keys.size * c.stride; at += c.stride) {
      Math::store(c.slopes + at, Math::load(c.slopes + at) * factor);
    }
  }

  FUZZYEXT_SHARED void add_positives(V top, V factor) const {
    const Column c = *this;
    const int32_t end = end_of_positives();
    for (int32_t k = first_positive(); k < end; ++k) {
      c.add_slope(k, c.positive_share(k, top) * factor);
    }
  }

 private:
  static FUZZYEXT_SHARED V larger(V a, V b) { return a > b ? a : b; }
  FUZZYEXT_SHARED V logit(int32_t k) const { return Math::load(logits + k * stride); }
  FUZZYEXT_SHARED void add_slope(int32_t k, V x) const {
    Math::store(slopes + k * stride, Math::load(slopes + k * stride) + x);
  }

  // These two bound the keys that are a positive in some lane.
  FUZZYEXT_SHARED int32_t first_positive() const {
    int32_t k = anchor;
    while (k > 0 && keys.set[k - 1] == keys.set[k]) --k;
    return k;
  }
  FUZZYEXT_SHARED int32_t end_of_positives() const {
    int32_t k = anchor + Math::kLanes < keys.size ? anchor + Math::kLanes : keys.size;
    while (k < keys.size && keys.set[k] == keys.set[k - 1]) ++k;
    return k;
  }

  // A lone positive is its own top. Adding the difference keeps a NaN.
  FUZZYEXT_SHARED V positive_share(int32_t k, V top) const {
    const V gap = logit(k) - top;
    const V share = keys.single_members ? T(1) + gap : Math::exp2(gap);
    return Math::load(keys.set + anchor) == keys.set[k] ? share : V{};
  }
};

}  // namespace fuzzyext
