// Hard-negative mixing. A task owns a run of steps: of one series at the time level, and of all
// series at the instance level, whose transpose can then scatter in a fixed order.
#include "lineup.h"
#include "simd.h"

namespace fuzzyext {
namespace {

constexpr int64_t kValuesPerTask = 1 << 14;

// out = share * a + rest * b. `out` may be `a` or `b`.
template <class T>
FUZZYEXT_INLINE void blend(T* out, T share, const T* a, T rest, const T* b, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    store(out + i, share * load(a + i) + rest * load(b + i));
  }
  if (const int tail = count - i) {
    store(out + i, share * load(a + i, tail) + rest * load(b + i, tail), tail);
  }
}

template <class T>
void mix_steps(const MixHardNegatives<T>& a, Context& context) {
  const int64_t steps = a.batch.steps, features = a.batch.features;
  const int64_t rows = a.batch.series * steps, run = ceil_div(kValuesPerTask, features);
  context.parallel_for(ceil_div(rows, run), [&](int64_t task, int) {
    const int64_t last = min(rows, (task + 1) * run);
    // Each turn covers rows that are consecutive, and whose partners are too.
    for (int64_t row = task * run, count; row < last; row += count) {
      const int32_t i = row / steps, t = row % steps, n = a.batch.length(i);
      const T* own = a.z + row * features;
      if (t >= n || n < 2) {
        count = min(last - row, steps - t);
        std::memcpy(a.out + row * features, own, count * features * sizeof(T));
        continue;
      }
      const int32_t shift = draw_shift(a.batch.series_key(0, i), n);
      const int32_t partner = shifted(t, a.transpose ? n - shift : shift, n);
      count = min<int64_t>(last - row, n - max(t, partner));
      blend(a.out + row * features, a.mix, own, 1 - a.mix, own + (partner - t) * features,
            count * features);
    }
  });
}

template <class T>
void mix_at_step(const MixHardNegatives<T>& a, int32_t t, const Line& line) {
  const int64_t features = a.batch.features;
  const auto offset = [&](int64_t i) { return (i * a.batch.steps + t) * features; };
  for (int32_t i = 0; i < a.batch.series; ++i) {
    if (!line.has_partners || t >= a.batch.length(i)) {
      std::memcpy(a.out + offset(i), a.z + offset(i), features * sizeof(T));
    } else if (a.transpose) {
      std::memset(a.out + offset(i), 0, features * sizeof(T));
    }
  }
  if (!line.has_partners) return;
  for (int32_t place = 0; place < line.size; ++place) {
    const int64_t own = offset(line.series[place]);
    const int64_t inside = offset(line.series[line.inside[place]]);
    const int64_t outside = offset(line.series[line.outside[place]]);
    if (a.transpose) {
      blend(a.out + inside, a.mix, a.z + own, T(1), a.out + inside, features);
      blend(a.out + outside, 1 - a.mix, a.z + own, T(1), a.out + outside, features);
    } else {
      blend(a.out + own, a.mix, a.z + inside, 1 - a.mix, a.z + outside, features);
    }
  }
}

template <class T>
void mix_series(const MixHardNegatives<T>& a, Context& context) {
  const Lineup lineup(a.batch, 1);
  const int64_t steps = a.batch.steps, room = round_up(a.batch.series, 16);
  const int64_t run = ceil_div(kValuesPerTask, int64_t{a.batch.series} * a.batch.features);
  int32_t* memory = context.scratch<int32_t>(context.threads() * Line::kArrays * room);
  context.parallel_for(ceil_div(steps, run), [&](int64_t task, int worker) {
    Line line(memory + worker * Line::kArrays * room, room);
    for (int32_t t = task * run; t < min(steps, (task + 1) * run); ++t) {
      lineup.draw(0, t, line);
      mix_at_step(a, t, line);
    }
  });
}

template <class T>
void mix(const MixHardNegatives<T>& a, Context& context) {
  check_lengths(a.batch);
  a.across_series ? mix_series(a, context) : mix_steps(a, context);
}

}  // namespace

FUZZYEXT_KERNEL(MixHardNegatives<float>, mix)
FUZZYEXT_KERNEL(MixHardNegatives<double>, mix)

}  // namespace fuzzyext
