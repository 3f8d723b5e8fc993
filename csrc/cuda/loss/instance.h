// The instance term and its gradient. A block takes one step at a time, and goes through its series
// in strips of anchors. The keys of all views form one list. Between the products, a thread owns
// one anchor's column of one view.
#pragma once

#include <algorithm>

#include "../../contrast.h"
#include "../lineup.h"
#include "pyramid.h"
#include "tile.h"

namespace fuzzyext::cuda {
namespace {

template <class T>
struct InstanceShared {
  Edge<T> keys, anchors;
  Square<T> square;
  ExpSum<T> own[kTile<T>];
  T own_factor[kMaxViews][kTile<T>];
};

// A block's workspace holds a strip's logits and slopes, each [keys, width], and then integers: a
// line, its sets, and the sets that its mixed keys bar. It follows InstanceShared if there is room.
template <class T>
struct InstanceTerm {
  InstanceTerm(const Pyramid<T>& pyramid, Context& context)
      : p(pyramid),
        lineup(p.batch, context),
        width(std::min(p.batch.series, kTile<T>)),
        strip_size(int64_t{p.views} * p.batch.series * width),
        workspace_size(2 * strip_size + Line::ints(p.batch.series) + 2 * int64_t{p.batch.series}) {
    constexpr size_t kStaticShared = 1024;
    blocks = std::min(p.all_steps, int64_t{4} * multiprocessors());
    if (shared_bytes + workspace_size * sizeof(T) + kStaticShared <= max_shared_bytes()) {
      shared_bytes += workspace_size * sizeof(T);
      return;
    }
    // Fewer blocks, where their workspaces would outgrow both this and the input.
    constexpr int64_t kSmallScratch = 1 << 23;
    const int64_t input = int64_t{p.views} * p.batch.series * p.batch.steps * p.batch.features;
    blocks = std::min<int64_t>(blocks, ceil_div(std::max(kSmallScratch, input), workspace_size));
    global = context.scratch<T>(blocks * workspace_size);
  }

  __device__ T* workspace() const {
    if (global) return global + blockIdx.x * workspace_size;
    return reinterpret_cast<T*>(dynamic_shared<InstanceShared<T>>() + 1);
  }

  Pyramid<T> p;
  Lineup lineup;
  int32_t width;
  int64_t strip_size, workspace_size;
  unsigned blocks;
  size_t shared_bytes = sizeof(InstanceShared<T>);
  T* global = nullptr;
};

template <class T>
class InstanceStep {
 public:
  // Holds barriers.
  __device__ InstanceStep(const InstanceTerm<T>& term, int level, int32_t t)
      : p_(term.p),
        s_(*dynamic_shared<InstanceShared<T>>()),
        logits_(term.workspace()),
        slopes_(logits_ + term.strip_size),
        line_(reinterpret_cast<int32_t*>(slopes_ + term.strip_size), p_.batch.series),
        width_(term.width),
        level_(level),
        t_(t) {
    if (warp_index() == 0) term.lineup.draw(level, t, line_);
    __syncthreads();
    const int32_t size = *line_.size;
    const bool mixes = p_.batch.seed && !line_.one_family(), pairs = p_.cluster_pairs;
    int32_t *set = line_.size + 1, *barred = set + p_.batch.series;
    for (int32_t k = threadIdx.x; k < size; k += kTileThreads) {
      set[k] = pairs ? line_.family[k] : k;
      const bool bars = mixes && pairs && p_.batch.labelled(line_.series[line_.outside[k]]);
      barred[k] = bars ? line_.family[line_.outside[k]] : -1;
    }
    const bool single = !pairs || !p_.batch.labels;
    keys_ = {size, set, single, mixes ? line_.inside : nullptr, line_.outside, barred};
  }

  // The thread's part of the step's loss, in bits. Holds barriers.
  __device__ double run() const {
    double bits = 0;
    for (int32_t first = 0; first < keys_.size; first += kTile<T>) {
      const int anchors = point(s_.anchors, first, keys_.size);
      find_logits();
      bits += contrast_anchors(first, anchors);
      if (p_.gradients) pass_gradients(anchors);
    }
    return bits;
  }

 private:
  __device__ int64_t all_keys() const { return int64_t{p_.views} * keys_.size; }

  // Points an edge at the list of keys from `first` on, and returns how many it holds.
  __device__ int point(Edge<T>& edge, int64_t first, int64_t end) const {
    const int k = threadIdx.x, count = Min{}(int64_t{kTile<T>}, end - first);
    __syncthreads();
    if (k < count) {
      const int32_t view = (first + k) / keys_.size;
      const int32_t series = line_.series[(first + k) % keys_.size];
      const int64_t row = int64_t{t_} * p_.batch.features;
      edge.vector[k] = p_.values(level_, series, view) + row;
      edge.gradient[k] = p_.gradients ? p_.gradient(level_, series, view) + row : nullptr;
    } else if (k < kTile<T>) {
      edge.vector[k] = edge.gradient[k] = nullptr;
    }
    return count;
  }

  __device__ void find_logits() const {
    const T scale = kLog2E / p_.temperature;
    for (int64_t first = 0; first < all_keys(); first += kTile<T>) {
      const int keys = point(s_.keys, first, all_keys());
      Patch<T> dots;
      dot_products<T>(dots, s_.keys, s_.anchors, keys, p_.batch.features, false);
      for_patch<T>([&](int i, int j, int key, int anchor) {
        if (key < keys && anchor < width_)
          logits_[(first + key) * width_ + anchor] = dots[i][j] * scale;
      });
    }
    __syncthreads();
  }

  __device__ T contrast_anchors(int32_t first, int anchors) const {
    const int view = threadIdx.x / kTile<T>, anchor = threadIdx.x % kTile<T>;
    const bool active = view < p_.views && anchor < anchors;
    const int64_t offset = active ? int64_t{view} * keys_.size * width_ + anchor : 0;
    const Column<ScalarMath<T>> column{
        keys_, first + anchor, p_.mix, logits_ + offset, slopes_ + offset, width_};
    const T per_dot = p_.weights[level_].instance / p_.temperature;

    const ExpSum<T> negatives = active ? column.sum_negatives() : ExpSum<T>{};
    if (view == 0) s_.own[anchor] = negatives;
    __syncthreads();
    T bits = 0;
    if (active && view > 0) {
      const ExpSum<T> positives = column.sum_positives();
      const Contrast<T> result = contrast<ScalarMath<T>>(s_.own[anchor], negatives, positives);
      bits = result.loss;
      s_.own_factor[view][anchor] = result.own;
      column.scale_negatives(result.other * per_dot);
      column.add_positives(positives.top, result.positive * per_dot);
    }
    __syncthreads();
    if (active && view == 0) {
      T factor = 0;
      for (int v = 1; v < p_.views; ++v) factor += s_.own_factor[v][anchor];
      column.scale_negatives(factor * per_dot);
    }
    return bits;
  }

  __device__ void pass_gradients(int anchors) const {
    for (int64_t first = 0; first < all_keys(); first += kTile<T>) {
      const int keys = point(s_.keys, first, all_keys());
      Patch<T> slopes;
      for_patch<T>([&](int i, int j, int key, int anchor) {
        const bool real = key < keys && anchor < anchors;
        slopes[i][j] = real ? slopes_[(first + key) * width_ + anchor] : 0;
        s_.square(key, anchor) = slopes[i][j];
      });
      pass_gradient<T>(s_.keys, s_.square, s_.anchors, keys, anchors, p_.batch.features);
      __syncthreads();
      for_patch<T>(
          [&](int i, int j, int key, int anchor) { s_.square(anchor, key) = slopes[i][j]; });
      pass_gradient<T>(s_.anchors, s_.square, s_.keys, anchors, keys, p_.batch.features);
    }
  }

  const Pyramid<T>& p_;
  InstanceShared<T>& s_;
  T *const logits_, *const slopes_;
  const Line line_;
  const int width_, level_;
  const int32_t t_;
  Keys<int32_t> keys_;
};

template <class T>
__global__ void __launch_bounds__(kTileThreads, 2)
    instance_losses(InstanceTerm<T> term, double* losses) {
  for (int64_t index = blockIdx.x; index < term.p.all_steps; index += gridDim.x) {
    int level = 0;
    int64_t t = index;
    for (; t >= term.p.batch.steps >> level; ++level) t -= term.p.batch.steps >> level;
    const double bits = block_sum(InstanceStep<T>(term, level, t).run());
    if (threadIdx.x == 0) losses[index] = bits * term.p.weights[level].instance / kLog2E;
  }
}

}  // namespace
}  // namespace fuzzyext::cuda
