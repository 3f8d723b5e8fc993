// Hard-negative mixing. A warp owns one row of the result. The transpose at the instance level
// gathers the rows that used this one, in line order, so it needs no atomics.
//
// A series whose length is out of range comes out as NaN.
#include "lineup.h"

namespace fuzzyext::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarp;

__device__ int64_t warp_task() { return thread_index() / kWarp; }

template <class T>
__device__ T* row_of(T* z, const Batch& batch, int64_t series, int32_t t) {
  return z + (series * batch.steps + t) * batch.features;
}

template <class T>
__device__ void copy_row(const MixHardNegatives<T>& a, int32_t series, int32_t t) {
  const T* own = row_of(a.z, a.batch, series, t);
  T* out = row_of(a.out, a.batch, series, t);
  const bool fits = a.batch.length_fits(series);
  for (int32_t d = lane_index(); d < a.batch.features; d += kWarp) out[d] = fits ? own[d] : T(NAN);
}

template <class T>
__device__ void blend_rows(const MixHardNegatives<T>& a, T* out, const T* like, const T* unlike) {
  for (int32_t d = lane_index(); d < a.batch.features; d += kWarp) {
    out[d] = a.mix * like[d] + (1 - a.mix) * unlike[d];
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) mix_steps(MixHardNegatives<T> a) {
  const Batch& batch = a.batch;
  if (warp_task() >= int64_t{batch.series} * batch.steps) return;
  const int32_t i = warp_task() / batch.steps, t = warp_task() % batch.steps, n = batch.length(i);
  if (t >= n || n < 2 || !batch.length_fits(i)) return copy_row(a, i, t);
  const int32_t shift = draw_shift(batch.series_key(0, i), n);
  const int32_t partner = shifted(t, a.transpose ? n - shift : shift, n);
  blend_rows(a, row_of(a.out, batch, i, t), row_of(a.z, batch, i, t),
             row_of(a.z, batch, i, partner));
}

__global__ void __launch_bounds__(kThreads) draw_lines(Batch batch, Lineup lineup, int32_t* lines) {
  const int64_t t = warp_task();
  if (t < batch.steps) lineup.draw(0, t, Line(lines + t * Line::ints(batch.series), batch.series));
}

// The sum of the rows of step t, each times the share that `place` has in its mix.
template <class T>
__device__ void gather_users(const MixHardNegatives<T>& a, T* out, const Line& line, int32_t place,
                             int32_t t) {
  constexpr int kPerLane = 4;
  const int32_t size = *line.size, features = a.batch.features, lane = lane_index();
  for (int32_t d = lane; d - lane < features; d += kPerLane * kWarp) {
    T sum[kPerLane] = {};
    for (int32_t first = 0; first < size; first += kWarp) {
      const int32_t k = first + lane;
      const bool uses = k < size && (line.inside[k] == place || line.outside[k] == place);
      for (unsigned users = warp_ballot(uses); users; users &= users - 1) {
        const int32_t user = first + __ffs(users) - 1;
        const T share = line.inside[user] == place ? a.mix : 1 - a.mix;
        const T* row = row_of(a.z, a.batch, line.series[user], t);
#pragma unroll
        for (int j = 0; j < kPerLane; ++j) {
          if (d + j * kWarp < features) sum[j] += share * row[d + j * kWarp];
        }
      }
    }
#pragma unroll
    for (int j = 0; j < kPerLane; ++j) {
      if (d + j * kWarp < features) out[d + j * kWarp] = sum[j];
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    mix_series(MixHardNegatives<T> a, Lineup lineup, int32_t* lines) {
  const Batch& batch = a.batch;
  if (warp_task() >= int64_t{batch.series} * batch.steps) return;
  const int32_t t = warp_task() / batch.series, k = warp_task() % batch.series;
  const int32_t i = lineup.member(k).series;
  const Line line(lines + t * Line::ints(batch.series), batch.series);
  if (t >= batch.length(i) || line.one_family() || !batch.length_fits(i)) return copy_row(a, i, t);
  const int32_t place = line.ahead[k];
  T* out = row_of(a.out, batch, i, t);
  if (a.transpose) return gather_users(a, out, line, place, t);
  blend_rows(a, out, row_of(a.z, batch, line.series[line.inside[place]], t),
             row_of(a.z, batch, line.series[line.outside[place]], t));
}

template <class T>
void mix(const MixHardNegatives<T>& a, Context& context) {
  const Batch& batch = a.batch;
  const unsigned blocks = blocks_for(int64_t{batch.series} * batch.steps, kWarps);
  if (!a.across_series) return launch(context, mix_steps<T>, blocks, kThreads, 0, a);
  const Lineup lineup(batch, context);
  int32_t* lines = context.scratch<int32_t>(batch.steps * Line::ints(batch.series));
  launch(context, draw_lines, blocks_for(batch.steps, kWarps), kThreads, 0, batch, lineup, lines);
  launch(context, mix_series<T>, blocks, kThreads, 0, a, lineup, lines);
}

}  // namespace
}  // namespace fuzzyext::cuda

namespace fuzzyext {

FUZZYEXT_KERNEL(MixHardNegatives<float>, cuda::mix)
FUZZYEXT_KERNEL(MixHardNegatives<double>, cuda::mix)

}  // namespace fuzzyext
