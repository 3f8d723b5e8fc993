// The contrastive loss of one group, with its gradient.
//
// Blocks are stored [key, anchor], an anchor to a lane, so that sums over keys need no shuffle. A
// large group is done in strips of anchors, which keeps memory linear. A small one is done whole,
// which saves products: block (v, u) is the transpose of (u, v), and both gradients go through one.
#pragma once

#include "../contrast.h"
#include "../loss.h"
#include "matrix.h"

namespace fuzzyext {
namespace {

template <class T>
struct Group {
  Keys<IntLike<T>> keys;
  int anchor_views;             // the first so many views give anchors
  double weight;                // of each anchor
  const T* z[kMaxViews] = {};   // each [size, padded D]
  T* gradient[kMaxViews] = {};  // the same, added to; or null
};

template <class T>
struct VectorMath {
  using Scalar = T;
  using Value = Vec<T>;
  using Set = IntLike<T>;
  static constexpr int kLanes = fuzzyext::kLanes<T>;
  template <class U>
  static FUZZYEXT_INLINE Vec<U> load(const U* from) {
    return fuzzyext::load(from);
  }
  static FUZZYEXT_INLINE void store(T* to, Value x) { fuzzyext::store(to, x); }
  static FUZZYEXT_INLINE Value splat(T x) { return fuzzyext::splat(x); }
  static FUZZYEXT_INLINE Value exp2(Value x) { return fuzzyext::exp2(x); }
  // Only input that is not finite, or an unused lane, gives an x that is not positive.
  static FUZZYEXT_INLINE Value log2(Value x) {
    return fuzzyext::log2(max(x, splat(std::numeric_limits<T>::min())));
  }
};

constexpr int32_t kWholeGroup = 256;  // the largest group that is done whole

template <class T>
class GroupLoss {
  using V = Vec<T>;
  static constexpr int kL = kLanes<T>;
  static constexpr int32_t kStrip = 256 / sizeof(T), kKeysPerProduct = 96;
  static constexpr int kWholeBlocks = 10, kStripBlocks = 3;

 public:
  // The values of memory that any group of up to `size` members needs.
  static int64_t memory_for(int32_t size, int64_t features) {
    return max(Layout(size).total(features), Layout(min(size, kWholeGroup)).total(features));
  }

  GroupLoss(const ContrastiveLoss<T>& args, const Group<T>& group, T* memory)
      : args_(args),
        group_(group),
        features_(round_up(args.batch.features, kL)),
        layout_(group.keys.size),
        anchors_(memory),
        blocks_(anchors_ + features_ * layout_.stride) {}

  // The weighted loss of every `parts`-th strip of anchors, from strip `part` on.
  double run(int part, int parts) {
    const FlushSubnormals flush;
    double bits = 0;
    const int64_t width = layout_.width;
    for (first_ = part * width; first_ < group_.keys.size; first_ += parts * width) {
      count_ = min(width, group_.keys.size - first_);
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
      return (features + (whole ? kWholeBlocks : kStripBlocks) * rows) * stride;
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
      own[c] = column(u, u, c).sum_negatives();
      own_factor[c] = V{};
    }
    for (int v = 0; v < args_.views; ++v) {
      if (v == u || !has_block(u, v)) continue;
      compute_logits(u, v);
      for (int c = 0; c < columns; ++c) {
        const auto keys = column(u, v, c);
        const ExpSum<V> other = keys.sum_negatives(), positive = keys.sum_positives();
        const Contrast<V> result = contrast<VectorMath<T>>(own[c], other, positive);
        bits += lane_index<T>() < static_cast<IntLike<T>>(count_ - c * kL) ? result.loss : V{};
        if (!with_gradient) continue;
        own_factor[c] += result.own;
        keys.scale_negatives(result.other * weight);
        keys.add_positives(positive.top, result.positive * weight);
      }
      if (with_gradient && !symmetric()) add_gradients(u, v, slopes(u, v), true);
    }
    if (with_gradient) {
      for (int c = 0; c < columns; ++c) column(u, u, c).scale_negatives(own_factor[c] * weight);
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
      multiply(out, stride, Strided<T>{group_.z[v], features_, 1}, anchors_, stride,
               group_.keys.size, round_up(count_, kL), args_.batch.features, false);
    }
  }

  FUZZYEXT_INLINE Column<VectorMath<T>> column(int u, int v, int c) const {
    const int32_t anchor = first_ + c * kL;
    return {group_.keys,           anchor,        args_.mix, logits(u, v) + c * kL,
            slopes(u, v) + c * kL, layout_.stride};
  }

  // Carries the slopes of block (u, v) to the gradient of its keys, and of its anchors if asked.
  void add_gradients(int u, int v, const T* slopes, bool to_anchors) const {
    const int64_t d = features_, stride = layout_.stride;
    for (int64_t key = 0; key < group_.keys.size; key += kKeysPerProduct) {
      const int64_t keys = min<int64_t>(kKeysPerProduct, group_.keys.size - key);
      const T* part = slopes + key * stride;
      multiply(group_.gradient[v] + key * d, d, Strided<T>{part, stride, 1},
               group_.z[u] + first_ * d, d, keys, d, count_, true);
      if (!to_anchors) continue;
      multiply(group_.gradient[u] + first_ * d, d, Strided<T>{part, 1, stride},
               group_.z[v] + key * d, d, count_, d, keys, true);
    }
  }

  void add_symmetric_gradients() const {
    const int64_t stride = layout_.stride, size = group_.keys.size;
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
  T* const anchors_;  // [D, anchors], scaled to give logits
  T* const blocks_;
  int64_t first_ = 0, count_ = 0;  // the strip's anchors
};

}  // namespace
}  // namespace fuzzyext
