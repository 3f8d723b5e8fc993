// The max-pooled levels of a batch and their gradients. Level 0 is the op's own input and output.
//
// Sizes follow from L alone, since lengths are only known on the device. A block of the two kernels
// owns 32 features of one series and view, and walks through the levels.
#pragma once

#include "../../loss.h"
#include "../device.h"

namespace fuzzyext::cuda {
namespace {

constexpr int kPoolThreads = 512;

// Of each anchor at one level. NaN if a length is out of range.
struct Weights {
  double time, instance;
};

template <class T>
struct Pyramid : ContrastiveLoss<T> {
  using ContrastiveLoss<T>::batch, ContrastiveLoss<T>::views, ContrastiveLoss<T>::gradients;

  Pyramid(const ContrastiveLoss<T>& args, Context& context)
      : ContrastiveLoss<T>(args), levels(count_levels(batch.steps)), all_steps(first_step(levels)) {
    const int64_t count = (all_steps - batch.steps) * batch.features * batch.series * views;
    pooled = context.scratch<T>(gradients ? 2 * count : count);
    pooled_gradients = pooled + count;
    weights = context.scratch<Weights>(levels);
  }

  // Where a level starts, with the steps of all levels counted in a row.
  FUZZYEXT_SHARED int64_t first_step(int level) const {
    int64_t first = 0;
    for (int below = 0; below < level; ++below) first += batch.steps >> below;
    return first;
  }

  // Each is [steps, D].
  __device__ const T* values(int level, int64_t series, int view) const {
    if (level > 0) return pooled + offset(level, series, view);
    const T* z = view == 0 ? this->z[0] : view == 1 ? this->z[1] : this->z[2];
    return z + series * batch.steps * batch.features;
  }
  __device__ T* gradient(int level, int64_t series, int view) const {
    if (level > 0) return pooled_gradients + offset(level, series, view);
    return gradients + (int64_t{view} * batch.series + series) * batch.steps * batch.features;
  }
  __device__ int64_t offset(int level, int64_t series, int view) const {
    const int64_t sequence = series * views + view;
    return (sequence * (all_steps - batch.steps) + first_step(level) - batch.steps) *
           batch.features;
  }

  unsigned slices() const {
    return blocks_for(ceil_div(batch.features, kWarp) * batch.series * views, 1);
  }

  int levels;
  int64_t all_steps;
  T *pooled, *pooled_gradients;
  Weights* weights;  // [levels]
};

// What a thread of the two kernels owns: one feature of every sixteenth step.
struct Slice {
  __device__ Slice(const Batch& batch, int views)
      : view(blockIdx.x % views),
        series(blockIdx.x / views % batch.series),
        feature(blockIdx.x / views / batch.series * kWarp + lane_index()),
        features(batch.features),
        length(batch.length(series)) {}

  // Calls visit with the offset of each value, and of its two sources in the level below.
  template <class Visit>
  __device__ void for_steps(int32_t steps, const Visit& visit) const {
    if (feature >= features) return;
    for (int64_t t = warp_index(); t < steps; t += kPoolThreads / kWarp) {
      visit(t * features + feature, 2 * t * features + feature, (2 * t + 1) * features + feature);
    }
  }

  int32_t view, series, feature, features, length;
};

__device__ inline Weights weigh_level(const Batch& batch, int level) {
  int32_t longest = 0;
  int64_t time_anchors = 0, instance_anchors = 0;
  for (int32_t i = 0; i < batch.series; ++i) {
    if (!batch.length_fits(i)) return {NAN, NAN};
    const int32_t length = batch.length(i), n = length >> level;
    longest = length > longest ? length : longest;
    instance_anchors += n;
    time_anchors += n > 1 ? 2 * n : 0;
  }
  const int levels = count_levels(longest);
  return {anchor_weight(levels, time_anchors), anchor_weight(levels, instance_anchors)};
}

// Also clears the gradients. One block past the slices finds the weights.
template <class T>
__global__ void __launch_bounds__(kPoolThreads) pool(Pyramid<T> p) {
  if (blockIdx.x == gridDim.x - 1) {
    const int level = threadIdx.x;
    if (level < p.levels) p.weights[level] = weigh_level(p.batch, level);
    return;
  }
  const Slice s(p.batch, p.views);
  for (int level = 0; p.gradients && level < p.levels; ++level) {
    T* gradient = p.gradient(level, s.series, s.view);
    s.for_steps(level ? s.length >> level : p.batch.steps,
                [&](int64_t at, int64_t, int64_t) { gradient[at] = 0; });
  }
  for (int level = 1; s.length >> level; ++level) {
    const T* below = p.values(level - 1, s.series, s.view);
    T* out = p.pooled + p.offset(level, s.series, s.view);
    s.for_steps(s.length >> level, [&](int64_t at, int64_t earlier, int64_t later) {
      out[at] = below[later] > below[earlier] ? below[later] : below[earlier];
    });
    __syncthreads();
  }
}

// Passes the gradient down the levels; a tie goes to the earlier step. The last block instead adds
// up the parts of the loss.
template <class T>
__global__ void __launch_bounds__(kPoolThreads)
    unpool(Pyramid<T> p, const double* parts, int64_t count) {
  if (blockIdx.x == gridDim.x - 1) {
    double total = 0;
    for (int64_t i = threadIdx.x; i < count; i += kPoolThreads) total += parts[i];
    total = block_sum(total);
    if (threadIdx.x == 0) *p.loss = total;
    return;
  }
  const Slice s(p.batch, p.views);
  for (int level = count_levels(s.length) - 1; level > 0; --level) {
    const T* below = p.values(level - 1, s.series, s.view);
    const T* passed = p.gradient(level, s.series, s.view);
    T* out = p.gradient(level - 1, s.series, s.view);
    s.for_steps(s.length >> level, [&](int64_t at, int64_t earlier, int64_t later) {
      out[below[later] > below[earlier] ? later : earlier] += passed[at];
    });
    __syncthreads();
  }
}

}  // namespace
}  // namespace fuzzyext::cuda
