// The fuzzy c-means maths of one row, for both devices.
//
// T is float or double. V is T on CUDA, where a thread owns a row, and a vector of T on the CPU,
// where a lane does.
#pragma once

#include <cmath>

#include "fcm.h"

namespace fuzzyext {
namespace {

// x^exponent for x >= 0 and exponent > 0; NaN for other x. Each back end defines it.
template <class V, class T>
FUZZYEXT_SHARED V real_power(V x, T exponent);

// Small whole exponents, which m = 2, 1.5, 1.25, ... all give, need only multiplications.
template <class T>
struct Power {
  T exponent;
  int whole;  // or -1

  explicit Power(double value)
      : exponent(static_cast<T>(value)),
        whole(value <= 256 && std::fabs(value - std::round(value)) <= 1e-14 * value
                  ? static_cast<int>(std::round(value))
                  : -1) {}

  // The same for several values, which share the branches.
  template <class V, int Count>
  FUZZYEXT_SHARED void apply(const V (&x)[Count], V (&result)[Count]) const {
    for (int i = 0; i < Count; ++i) result[i] = x[i];
    if (whole <= 0 || whole & (whole - 1)) {
      for (int i = 0; i < Count; ++i) result[i] = (*this)(x[i]);
      return;
    }
    for (int bits = whole >> 1; bits; bits >>= 1) {
      for (int i = 0; i < Count; ++i) result[i] *= result[i];
    }
  }

  template <class V>
  FUZZYEXT_SHARED V operator()(V x) const {
    if (whole == 1) return x;
    if (whole < 0) return real_power(x, exponent);
    V result = whole & 1 ? x : V{} + T(1);
    for (int bits = whole >> 1; bits; bits >>= 1) {
      x *= x;
      if (bits & 1) result *= x;
    }
    return result;
  }
};

// The K values of one row, `step` apart.
template <class V>
struct Row {
  V* values;
  int64_t step;
  FUZZYEXT_SHARED V& operator[](int64_t k) const { return values[k * step]; }
};

template <class T>
class Fuzzifier {
 public:
  explicit Fuzzifier(const FcmInput<T>& in)
      : clusters_(in.clusters),
        hard_(in.m == 1),
        affinity_(hard_ ? 0 : 1 / (in.m - 1)),
        to_m_(in.m),
        to_m_less_1_(in.m - 1) {}

  // Turns distances into memberships.
  template <class V>
  FUZZYEXT_SHARED void memberships(Row<V> row) const {
    const V least = nearest(row);
    V total{};
    for (int64_t k = 0; k < clusters_; ++k) total += row[k] = affinity(closeness(row[k], least));
    const V scale = T(1) / total;
    for (int64_t k = 0; k < clusters_; ++k) row[k] *= scale;
  }

  // Turns distances into w u^m, and returns the row's share of the objective. With a = closeness
  // and r = a^(1/(m-1)), u^m is r a / (sum r)^m, so one power for each cluster is enough.
  template <class V>
  FUZZYEXT_SHARED V weights(Row<V> row, V sample_weight) const {
    const V least = nearest(row);
    V total{};
    for (int64_t k = 0; k < clusters_; ++k) {
      const V a = closeness(row[k], least), r = affinity(a);
      total += r;
      row[k] = significant(r * a);
    }
    const V scale = to_m_(T(1) / total) * sample_weight;
    for (int64_t k = 0; k < clusters_; ++k) row[k] *= scale;
    return least * total * scale;
  }

  // weights() for Count neighbouring rows at m > 1, whose least distances are known and above 0.
  // The weights still lack the factor that replaces each row's sample weight in `scale`.
  template <class V, int Count>
  FUZZYEXT_SHARED V unscaled_weights(V* rows, const V (&least)[Count], V (&scale)[Count]) const {
    V total[Count] = {}, objective{};
    for (int64_t k = 0; k < clusters_; ++k, rows += Count) {
      V a[Count], r[Count];
      for (int i = 0; i < Count; ++i) a[i] = least[i] / rows[i];
      affinity_.apply(a, r);
      for (int i = 0; i < Count; ++i) total[i] += r[i], rows[i] = significant(r[i] * a[i]);
    }
    for (int i = 0; i < Count; ++i) {
      scale[i] *= to_m_(T(1) / total[i]);
      objective += least[i] * total[i] * scale[i];
    }
    return objective;
  }

  template <class V>
  FUZZYEXT_SHARED V weight(V membership, V sample_weight) const {
    return significant(to_m_(membership)) * sample_weight;
  }

  // Turns distances into the slopes s for which the gradient of x is sum s[k] (x - c[k]).
  // They are 0 for a row on a centre, and at m = 1.
  template <class V>
  FUZZYEXT_SHARED void slopes(Row<V> row, Row<const V> grad) const {
    const V least = nearest(row);
    // Measured from the nearest centre's gradient, a membership close to 1 cancels exactly.
    V pivot{}, total{}, mean{};
    for (int64_t k = 0; k < clusters_; ++k) pivot = row[k] == least ? grad[k] : pivot;
    for (int64_t k = 0; k < clusters_; ++k) {
      const V a = closeness(row[k], least), r = affinity(a);
      total += r;
      mean += r * (grad[k] - pivot);
      row[k] = r * a;
    }
    mean /= total;
    const V scale = least == T(0) ? V{} : T(2) * affinity_.exponent / total;
    const V divisor = least == T(0) ? V{} + T(1) : least;
    for (int64_t k = 0; k < clusters_; ++k) {
      row[k] = row[k] * (mean - (grad[k] - pivot)) * scale / divisor;
    }
  }

  // The backward pass of the centres. Turns (x - c[k]) . pull[k] into w u^m, fills
  // grad_memberships unless it is null, and returns the gradient of the sample weight.
  template <class V>
  FUZZYEXT_SHARED V pull_back(Row<V> row, const T* offset, Row<const V> memberships,
                              V sample_weight, Row<V> grad_memberships) const {
    V grad_weight{};
    for (int64_t k = 0; k < clusters_; ++k) {
      const V gain = row[k] - offset[k], u = memberships[k], lower = to_m_less_1_(u);
      if (grad_memberships.values) {
        grad_memberships[k] = to_m_.exponent * lower * sample_weight * gain;
      }
      grad_weight += lower * u * gain;
      row[k] = lower * u * sample_weight;
    }
    return grad_weight;
  }

 private:
  template <class V>
  FUZZYEXT_SHARED V nearest(Row<V> row) const {
    V least = row[0];
    for (int64_t k = 1; k < clusters_; ++k) least = row[k] < least ? row[k] : least;
    return least;
  }

  // least / distance, in [0, 1]; at m = 1 it is 0 or 1. NaN stays NaN.
  template <class V>
  FUZZYEXT_SHARED V closeness(V distance, V least) const {
    const V one = V{} + T(1);
    if (hard_) return (distance == least ? one : V{}) + T(0) * least + T(0) * distance;
    return distance == T(0) ? one : least / distance;
  }

  template <class V>
  FUZZYEXT_SHARED V affinity(V closeness) const {
    return hard_ ? closeness : affinity_(closeness);
  }

  // A weight so small that its products would underflow counts as none.
  template <class V>
  static FUZZYEXT_SHARED V significant(V weight) {
    return weight < static_cast<T>(sizeof(T) == 4 ? 1e-30 : 1e-290) ? V{} : weight;
  }

  int64_t clusters_;
  bool hard_;
  Power<T> affinity_, to_m_, to_m_less_1_;
};

template <class V>
FUZZYEXT_SHARED V closer_to_zero(V a, V b) {
  return (a < -a ? -a : a) < (b < -b ? -b : b) ? a : b;
}

// Rows are summed about this point, so that data far from the origin keeps its digits. Of the
// centres and a few rows it is the coordinate closest to 0, so that an outlier among them costs the
// clusters near the origin nothing. `read(pointer)` loads a V.
template <class V, class T, class Read>
FUZZYEXT_SHARED V shift_of(const FcmInput<T>& in, int64_t problem, int64_t feature, Read read) {
  constexpr int kSamples = 4;
  if (in.rows == 0) return V{};
  const T* x = in.x[problem] + feature;
  V shift = read(x);
  for (int i = 1; i < kSamples; ++i) {
    shift = closer_to_zero(read(x + i * in.rows / kSamples * in.features), shift);
  }
  for (int64_t k = 0; in.centers.data && k < in.clusters; ++k) {
    shift = closer_to_zero(read(in.centers[problem] + k * in.features + feature), shift);
  }
  return shift;
}

// The float64 sums of one part of the rows: [K, D] sums, [K] totals, then the objective.
template <class T>
FUZZYEXT_SHARED int64_t partial_size(const FcmInput<T>& in) {
  return in.clusters * (in.features + 1) + 1;
}

// How many partials fit in the memory that one call may take for them.
template <class T>
int64_t partial_budget(const FcmInput<T>& in) {
  constexpr int64_t kBytes = int64_t{1} << 28;
  return kBytes / sizeof(double) / partial_size(in) / in.problems;
}

// Writes the outputs for one coordinate of one centre, from its sum about `shift`.
template <class T>
FUZZYEXT_SHARED void write_sum(const FcmSums<T>& a, int64_t problem, int64_t index, double sum,
                               double total, double shift) {
  const int64_t at = problem * a.in.clusters * a.in.features + index;
  if (a.sums) a.sums[at] = sum + total * shift;
  if (!a.means) return;
  if (total != 0) {
    a.means[at] = static_cast<T>(sum / total + shift);
  } else {
    a.means[at] = a.in.centers.data ? a.in.centers[problem][index] : T(0);
  }
}

template <class T>
FUZZYEXT_SHARED void write_objective(const FcmSums<T>& a, int64_t problem, double objective) {
  if (a.objective) a.objective[problem] = objective;
  if (a.rounded_objective) a.rounded_objective[problem] = static_cast<T>(objective);
}

}  // namespace
}  // namespace fuzzyext
