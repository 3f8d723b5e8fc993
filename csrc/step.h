// The parts of FCACC's training step around its encoder and its contrastive loss.
//
// Each is done a series at a time by a team: one CPU thread, or one CUDA block. A Team has
// for_each(begin, end, body), which deals the indices out among its members, and sum(x), which
// also makes each member's writes visible to the others. Indices that come from tensors are
// clamped, since a kernel cannot raise.
#pragma once

#include <cmath>

#include "encoder.h"
#include "random.h"

namespace fuzzyext {

FUZZYEXT_SHARED int64_t clamped(int64_t x, int64_t low, int64_t high) {
  return x < low ? low : x > high ? high : x;
}

// Draws a batch of B series and their views, as fuzzyext/reference/step.py does. Series s of the
// result is view s / B of batch member s % B: b, c, perhaps a, and perhaps an excerpt to pool.
struct DrawViews {
  enum Draw { kOverlap, kBefore, kOffset, kLead, kTail, kRow, kPartner, kExcerpt };
  enum Stream { kPlaces, kNoise, kMask };

  int64_t n_series, n_steps, n_channels;           // n, the steps of all of them, C
  const float* values;                             // [steps, C]
  const int64_t* bounds;                           // [n + 1]: where each series starts
  const int64_t* order;                            // [n]
  const int64_t *cores, *members, *first, *sizes;  // each [n], or null
  const int64_t* seed;
  int64_t batch, views, window, excerpt, steps;  // B, V, W, the longest excerpt or 0, T
  float noise;
  float* x;                          // [S, T, C + 1]
  int64_t *lengths, *leads;          // [S], [V B]
  int64_t *rows, *labels, *overlap;  // each [B]

  FUZZYEXT_SHARED int64_t series() const { return (views + (excerpt > 0)) * batch; }

  template <class Team>
  FUZZYEXT_SHARED void operator()(int64_t s, const Team& team) const {
    const uint32_t root = random_key(*seed), key = random_bits<uint32_t>(root, kPlaces);
    const int64_t view = s / batch, b = s % batch, row = paired_row(key, b);
    const int64_t begin = clamped(bounds[row], 0, n_steps);
    const int64_t whole = clamped(bounds[row + 1], begin, n_steps) - begin;
    const int64_t span = clamped(whole, 0, window);
    const int64_t shared = span < 2 ? span : 2 + below(key, kOverlap, 0, span - 1);
    const int64_t before = below(key, kBefore, b, span - shared + 1);
    const int64_t lead = view == 0 ? below(key, kLead, b, before + 1) : 0;
    const int64_t tail = view == 1 ? below(key, kTail, b, span - shared - before + 1) : 0;

    const bool is_view = view < views, is_noisy = is_view && view == 2;
    const int64_t length = is_view ? lead + shared + tail : clamped(whole, 0, excerpt);
    const int64_t start = is_view ? below(key, kOffset, b, whole - span + 1) + before - lead
                                  : below(key, kExcerpt, b, whole - length + 1);
    team.for_each(0, 1, [&](int64_t) {
      lengths[s] = length;
      if (is_view) leads[s] = lead;
      if (view == 0) rows[b] = row, labels[b] = cores ? cores[row] : -1, overlap[b] = shared;
    });

    const uint32_t mask_key = random_bits<uint32_t>(root, kMask);
    const uint32_t noise_key = random_bits<uint32_t>(root, kNoise);
    float* out = x + s * steps * (n_channels + 1);
    team.for_each(0, length, [&](int64_t t) {
      const bool kept = !is_view || random_bits<uint32_t>(mask_key, s * window + t) >> 31;
      const float* from = values + (begin + start + t) * n_channels;
      float* to = out + t * (n_channels + 1);
      for (int64_t c = 0; c < n_channels; ++c) to[c] = kept ? from[c] : 0;
      to[n_channels] = kept;
      for (int64_t c = 0; kept && is_noisy && c < n_channels; ++c) {
        to[c] += noise * random_normal(noise_key, (b * window + t) * n_channels + c);
      }
    });
    team.for_each(length * (n_channels + 1), steps * (n_channels + 1),
                  [out](int64_t i) { out[i] = 0; });
  }

 private:
  FUZZYEXT_SHARED int64_t below(uint32_t key, Draw draw, int64_t b, int64_t count) const {
    return random_below(random_bits<uint32_t>(key, draw * batch + b), count);
  }
  FUZZYEXT_SHARED int64_t valid(int64_t index) const { return clamped(index, 0, n_series - 1); }

  FUZZYEXT_SHARED int64_t own_row(uint32_t key, int64_t b) const {
    const int64_t begin = b * n_series / batch, end = (b + 1) * n_series / batch;
    return valid(order[begin + below(key, kRow, b, end - begin)]);
  }

  FUZZYEXT_SHARED int64_t paired_row(uint32_t key, int64_t b) const {
    const int64_t half = batch / 2, own = own_row(key, b);
    if (!cores || b < half || b >= 2 * half) return own;
    const int64_t leader = own_row(key, b - half);
    const int64_t place = below(key, kPartner, b - half, clamped(sizes[leader], 0, n_series));
    const int64_t partner = valid(members[valid(valid(first[leader]) + place)]);
    return cores[leader] >= 0 && partner != leader ? partner : own;
  }
};

// The first R of S series [T, D] are cropped to W steps, and the others pooled over time.
struct CropShape {
  int64_t series, steps, features, cropped, window;  // S, T, D, R, W
  const int64_t *starts, *lengths;                   // [R], [S]

  FUZZYEXT_SHARED int64_t length(int64_t s) const { return clamped(lengths[s], 0, steps); }
  FUZZYEXT_SHARED int64_t start(int64_t s) const { return clamped(starts[s], 0, length(s)); }
  FUZZYEXT_SHARED int64_t kept(int64_t s) const { return clamped(length(s) - start(s), 0, window); }

  // Writes zeros, `count` rows of `from` after the first `offset`, and zeros up to `total` rows.
  template <class Team>
  FUZZYEXT_SHARED void place(const float* __restrict__ from, float* __restrict__ to, int64_t offset,
                             int64_t count, int64_t total, const Team& team) const {
    const int64_t begin = offset * features, end = (offset + count) * features;
    team.for_each(0, begin, [=](int64_t i) { to[i] = 0; });
    team.for_each(begin, end, [=](int64_t i) { to[i] = from[i - begin]; });
    team.for_each(end, total * features, [=](int64_t i) { to[i] = 0; });
  }
};

struct CropAndPool : CropShape {
  const float* z;   // [S, T, D]
  float* crops;     // [R, W, D]
  float* pooled;    // [S - R, D]
  int32_t* places;  // [S - R, D]: the first step at the maximum, or -1

  // team.pool(rows, count, D, pooled, places) takes the maximum, which NaN wins.
  template <class Team>
  FUZZYEXT_SHARED void operator()(int64_t s, const Team& team) const {
    const float* rows = z + s * steps * features;
    const int64_t at = (s - cropped) * features;
    if (s >= cropped) return team.pool(rows, length(s), features, pooled + at, places + at);
    place(rows + start(s) * features, crops + s * window * features, 0, kept(s), window, team);
  }
};

struct CropAndPoolBackward : CropShape {
  const float *grad_crops, *grad_pooled;
  const int32_t* places;
  float* grad;  // [S, T, D]

  template <class Team>
  FUZZYEXT_SHARED void operator()(int64_t s, const Team& team) const {
    float* rows = grad + s * steps * features;
    if (s < cropped) {
      return place(grad_crops + s * window * features, rows, start(s), kept(s), steps, team);
    }
    place(nullptr, rows, 0, 0, steps, team);
    team.sum(0);
    const int64_t at = (s - cropped) * features;
    team.for_each(0, features, [&](int64_t d) {
      const int64_t t = places[at + d];
      if (t >= 0 && t < steps) rows[t * features + d] = grad_pooled[at + d];
    });
  }
};

// losses[b] = sum over k of memberships[b, k] |g(x[b]) - centers[k]|^2, with its gradient. With
// o = (x - mean) axes, g(x) is o / clamp(|o|, floor, limit); with no axes it is x.
struct ClusteringLoss {
  int64_t batch, inputs, features, clusters;  // B, F, D, K
  const float *x, *centers, *memberships;     // [B, F], [K, D], [B, K]
  const float *mean, *axes;                   // [F], [F, D]; or null
  float floor, limit;
  float *losses, *gradients;  // [B], [B, F]

  // `room` is [B, 2, D].
  template <class Team>
  FUZZYEXT_SHARED void operator()(int64_t b, const Team& team, float* room) const {
    const float *input = x + b * inputs, *weights = memberships + b * clusters;
    float *offsets = room + 2 * b * features, *slopes = offsets + features;
    float square = 0;
    team.for_each(0, features, [&](int64_t d) {
      float sum = axes ? 0 : input[d];
      for (int64_t f = 0; axes && f < inputs; ++f)
        sum += (input[f] - mean[f]) * axes[f * features + d];
      offsets[d] = sum;
      square += sum * sum;
    });
    const float length = sqrtf(team.sum(square));
    const float divisor = !axes ? 1 : length < floor ? floor : length > limit ? limit : length;

    float loss = 0, along = 0;
    team.for_each(0, features, [&](int64_t d) {
      const float point = offsets[d] / divisor;
      float cost = 0, slope = 0;
      for (int64_t k = 0; k < clusters; ++k) {
        const float gap = point - centers[k * features + d];
        cost += weights[k] * gap * gap;
        slope += 2 * weights[k] * gap;
      }
      slopes[d] = slope, loss += cost, along += point * slope;
    });
    loss = team.sum(loss), along = team.sum(along);
    team.for_each(0, 1, [&](int64_t) { losses[b] = loss; });

    // Where the length is set to 1, a change along the point itself has no effect.
    const float radial = divisor == length ? along / divisor : 0;
    team.for_each(0, inputs, [&](int64_t f) {
      float sum = axes ? 0 : slopes[f];
      for (int64_t d = 0; axes && d < features; ++d) {
        sum += axes[f * features + d] * (slopes[d] - radial * offsets[d]);
      }
      gradients[b * inputs + f] = sum / divisor;
    });
  }
};

}  // namespace fuzzyext
