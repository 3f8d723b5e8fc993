// The contrastive loss of one group, with its gradient. A group is the steps of one series (time
// term) or the series at one step (instance term).
//
// Blocks are stored [key, anchor], an anchor to a lane. Sums over keys then need no shuffle, and
// the logits of a mixed key are a mix of two rows, so no hard negative is ever built. A large group
// is done in strips of anchors, which keeps memory linear. A small one is done whole, which saves
// products: block (v, u) is the transpose of (u, v), and their gradients go through one product.
#pragma once

#include "../loss.h"
#include "matrix.h"

namespace fuzzyext {
namespace {

template <class T>
struct Group {
  int32_t size;
  int anchor_views;        // the first so many views give anchors
  const T* z[kMaxViews];   // each [size, padded D]
  T* gradient[kMaxViews];  // the same, added to; or null
  double weight;           // of each anchor

  // Keys in an anchor's set are its positives in the other view, and are left out in its own.
  // Members of a set are adjacent. The array is readable up to a whole vector.
  const IntLike<T>* set;
  bool single_members;
  // Mixed key m is mix * z[inside[m]] + (1 - mix) * z[outside[m]], or `inside` is null. Anchors of
  // set barred[m] leave it out.
  const int32_t *inside, *outside;
  const IntLike<T>* barred;
};

struct VectorMath {
  template <class V>
  static FUZZYEXT_INLINE V exp2(V x) {
    return fuzzyext::exp2(x);
  }
  template <class V>
  static FUZZYEXT_INLINE V log2(V x) {
    return fuzzyext::log2(x);
  }
};

constexpr int32_t kWholeGroup = 128;  // the largest group that is done whole

template <class T>
class GroupLoss {
  using V = Vec<T>;
  static constexpr int kL = kLanes<T>;
  static constexpr int32_t kStrip = 256 / sizeof(T), kKeysPerProduct = 96;
  static constexpr int kWholeBlocks = 10, kStripBlocks = 3;
  static constexpr T kNoKey = -std::numeric_limits<T>::infinity();
  static constexpr T kLowest = std::numeric_limits<T>::lowest();

 public:
  // The values of memory that any group of up to `size` members needs.
  static int64_t memory_for(int32_t size, int64_t features) {
    return max(Layout(size).total(features), Layout(min(size, kWholeGroup)).total(features));
  }

  GroupLoss(const ContrastiveLoss<T>& args, const Group<T>& group, T* memory)
      : args_(args),
        group_(group),
        features_(round_up(args.batch.features, kL)),
        layout_(group.size),
        mixed_(memory),
        anchors_(mixed_ + layout_.rows * kL),
        blocks_(anchors_ + features_ * layout_.stride) {}

  // The weighted loss of every `parts`-th strip of anchors, from strip `part` on.
  double run(int part, int parts) {
    const FlushSubnormals flush;
    double bits = 0;
    const int64_t width = layout_.width;
    for (first_ = part * width; first_ < group_.size; first_ += parts * width) {
      count_ = min(width, group_.size - first_);
      for (int u = 0; u < group_.anchor_views; ++u) bits += anchor_view(u);
      if (symmetric() && group_.gradient[0]) add_symmetric_gradients();
    }
    return bits * group_.weight / kLog2E;
  }

 private:
  struct Layout {
    // An odd stride, in vectors, spreads a column over all cache sets.
    explicit Layout(int32_t size)
        : whole(size <= kWholeGroup),
          rows(round_up(size, kL)),
          width(whole ? rows : kStrip),
          stride((width / kL | 1) * kL) {}
    int64_t total(int64_t features) const {
      return rows * kL + (features + (whole ? kWholeBlocks : kStripBlocks) * rows) * stride;
    }
    bool whole;
    int64_t rows, width, stride;
  };

  bool symmetric() const { return layout_.whole && group_.anchor_views > 1; }
  T* block(int slot) const { return blocks_ + slot * layout_.rows * layout_.stride; }
  T* logits(int u, int v) const { return block(symmetric() && u == 0 ? v : 0); }
  // The derivatives of the loss by the dot products of block (u, v).
  T* slopes(int u, int v) const {
    if (!symmetric()) return block(u == v ? 1 : 2);
    return block(u == v ? 3 + u : u == 0 ? 5 + v : 7 + u);
  }

  // The loss, in bits, of the strip's anchors in view u.
  double anchor_view(int u) {
    const T scale = kLog2E / args_.temperature, weight = group_.weight / args_.temperature;
    const int64_t stride = layout_.stride;
    const int columns = ceil_div(count_, kL);
    const bool with_gradient = group_.gradient[0];
    for_transposed(
        group_.z[u] + first_ * features_, features_, count_, features_,
        [=, to = anchors_](int64_t d, int64_t i, V x) { store(to + d * stride + i, x * scale); });

    ExpSum<V> own[kWholeGroup / kL];
    V own_factor[kWholeGroup / kL], bits{};
    compute_logits(u, u);
    for (int c = 0; c < columns; ++c) {
      own[c] = sum_negatives(logits(u, u), slopes(u, u), c);
      own_factor[c] = V{};
    }
    for (int v = 0; v < args_.views; ++v) {
      if (v == u || !has_block(u, v)) continue;
      compute_logits(u, v);
      for (int c = 0; c < columns; ++c) {
        const ExpSum<V> other = sum_negatives(logits(u, v), slopes(u, v), c);
        const ExpSum<V> positive = sum_positives(logits(u, v), c);
        const Contrast<V> result = contrast<T, VectorMath>(own[c], other, positive);
        bits += lane_index<T>() < static_cast<IntLike<T>>(count_ - c * kL) ? result.loss : V{};
        if (!with_gradient) continue;
        own_factor[c] += result.own;
        scale_column(slopes(u, v), c, result.other * weight);
        for_positives(logits(u, v), c, positive.top, [&](int64_t at, V share) {
          store(slopes(u, v) + at, load(slopes(u, v) + at) + share * (result.positive * weight));
        });
      }
      if (with_gradient && !symmetric()) add_gradients(u, v, slopes(u, v), true);
    }
    if (with_gradient) {
      for (int c = 0; c < columns; ++c) scale_column(slopes(u, u), c, own_factor[c] * weight);
      if (!symmetric()) add_gradients(u, u, slopes(u, u), true);
    }
    return reduce_sum(bits);
  }

  void compute_logits(int u, int v) {
    const int64_t stride = layout_.stride;
    T* out = logits(u, v);
    if (symmetric() && v < u) {
      for_transposed(logits(v, u), stride, count_, count_,
                     [=](int64_t key, int64_t i, V x) { store(out + key * stride + i, x); });
    } else {
      multiply(out, stride, Strided<T>{group_.z[v], features_, 1}, anchors_, stride, group_.size,
               round_up(count_, kL), args_.batch.features, false);
    }
  }

  // Sums column c of a block over its negatives. Each key's part of the sum goes to `shares`, with
  // those of mixed keys passed on to their two sources.
  ExpSum<V> sum_negatives(const T* logits, T* shares, int c) const {
    const Group<T> g = group_;
    const int64_t stride = layout_.stride;
    const T mix = args_.mix, rest = 1 - mix;
    const auto set = load(g.set + first_ + c * kL);
    const int32_t mixed_keys = g.inside ? g.size : 0;
    T* const mixed = mixed_;
    logits += c * kL;
    shares += c * kL;
    const auto plain = [=](int32_t k) {
      return set == g.set[k] ? splat(kNoKey) : load(logits + k * stride);
    };

    V top = splat(kLowest), mixed_top = top;
    for (int32_t k = 0; k < g.size; ++k) {
      top = max(plain(k), top);
      if (!g.inside) continue;
      const V logit =
          mix * load(logits + g.inside[k] * stride) + rest * load(logits + g.outside[k] * stride);
      const V kept = set == g.barred[k] ? splat(kNoKey) : logit;
      store(mixed + k * kL, kept);
      mixed_top = max(kept, mixed_top);
    }
    top = max(top, mixed_top);

    V total{};
    for (int32_t k = 0; k < g.size; ++k) {
      const V share = exp2(plain(k) - top);
      total += share;
      store(shares + k * stride, share);
    }
    for (int32_t m = 0; m < mixed_keys; ++m) {
      const V share = exp2(load(mixed + m * kL) - top);
      total += share;
      T *inside = shares + g.inside[m] * stride, *outside = shares + g.outside[m] * stride;
      store(inside, load(inside) + mix * share);
      store(outside, load(outside) + rest * share);
    }
    return {top, total};
  }

  // Calls visit(offset in the block, which lanes it is a positive of) for the keys that are a
  // positive of some anchor of column c.
  template <class Visit>
  FUZZYEXT_INLINE void for_set_members(int c, const Visit& visit) const {
    const IntLike<T>* sets = group_.set;
    const int64_t stride = layout_.stride;
    int64_t begin = first_ + c * kL, end = min<int64_t>(begin + kL, group_.size);
    const auto set = load(sets + begin);
    while (begin > 0 && sets[begin - 1] == sets[begin]) --begin;
    while (end < group_.size && sets[end] == sets[end - 1]) ++end;
    for (int64_t k = begin; k < end; ++k) visit(k * stride + c * kL, set == sets[k]);
  }

  // The same with 2^(logit - top), or 0 in the other lanes. A lone positive is its own top, and
  // adding the difference keeps a NaN.
  template <class Visit>
  FUZZYEXT_INLINE void for_positives(const T* logits, int c, V top, const Visit& visit) const {
    const bool lone = group_.single_members;
    for_set_members(c, [&](int64_t at, auto positive) {
      const V gap = load(logits + at) - top;
      visit(at, positive ? (lone ? T(1) + gap : exp2(gap)) : V{});
    });
  }

  ExpSum<V> sum_positives(const T* logits, int c) const {
    V top = splat(kLowest), total{};
    for_set_members(
        c, [&](int64_t at, auto positive) { top = max(positive ? load(logits + at) : top, top); });
    for_positives(logits, c, top, [&](int64_t, V share) { total += share; });
    return {top, total};
  }

  void scale_column(T* block, int c, V factor) const {
    const int64_t stride = layout_.stride;
    T* const end = block + group_.size * stride;
    for (T* at = block + c * kL; at < end; at += stride) store(at, load(at) * factor);
  }

  // Carries the slopes of block (u, v) to the gradient of its keys, and of its anchors if asked.
  void add_gradients(int u, int v, const T* slopes, bool to_anchors) const {
    const int64_t d = features_, stride = layout_.stride;
    for (int64_t key = 0; key < group_.size; key += kKeysPerProduct) {
      const int64_t keys = min<int64_t>(kKeysPerProduct, group_.size - key);
      const T* part = slopes + key * stride;
      multiply(group_.gradient[v] + key * d, d, Strided<T>{part, stride, 1},
               group_.z[u] + first_ * d, d, keys, d, count_, true);
      if (!to_anchors) continue;
      multiply(group_.gradient[u] + first_ * d, d, Strided<T>{part, 1, stride},
               group_.z[v] + key * d, d, count_, d, keys, true);
    }
  }

  void add_symmetric_gradients() const {
    const int64_t stride = layout_.stride, size = group_.size;
    T* const both = block(0);
    for (int v = 0; v < args_.views; ++v) {
      for (int u = 0; u <= v; ++u) {
        if (!has_block(u, v)) continue;
        const T* direct = slopes(u, v);
        for_transposed(slopes(v, u), stride, size, size, [=](int64_t key, int64_t i, V x) {
          if (key < size) store(both + key * stride + i, load(direct + key * stride + i) + x);
        });
        add_gradients(u, v, both, u != v);
      }
    }
  }

  const ContrastiveLoss<T>& args_;
  const Group<T>& group_;
  const int64_t features_;  // padded to whole vectors
  const Layout layout_;
  T* const mixed_;    // [keys, lanes]: one column of the mixed keys' logits
  T* const anchors_;  // [D, anchors], scaled to give logits
  T* const blocks_;
  int64_t first_ = 0, count_ = 0;  // the strip's anchors
};

}  // namespace
}  // namespace fuzzyext
