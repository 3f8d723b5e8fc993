// The arguments of the fuzzy c-means kernels, for P problems of N rows, K clusters and D features.
//
// With d[i, k] = |x[i] - c[k]|^2, the memberships u[i, k] are proportional to d[i, k]^(-1/(m-1)),
// and row i pulls on centre k with the weight w[i] u[i, k]^m. All arrays are contiguous.
#pragma once

#include "kernel.h"

namespace fuzzyext {

constexpr int64_t kMostClusters = 1 << 24;

// One array for each problem. With stride 0 they all share one.
template <class T>
struct PerProblem {
  const T* data = nullptr;
  int64_t stride = 0;
  FUZZYEXT_SHARED const T* operator[](int64_t problem) const { return data + problem * stride; }
};

template <class T>
struct FcmInput {
  int64_t problems, rows, clusters, features;  // P >= 1, N >= 0, K >= 1, D >= 0
  double m;
  PerProblem<T> x;              // [N, D]
  PerProblem<T> centers;        // [K, D], or null
  PerProblem<T> memberships;    // [N, K], or null
  PerProblem<T> sample_weight;  // [N], or null for ones
};

template <class T>
struct FcmMemberships {
  FcmInput<T> in;
  bool stop_at_distances;
  T* out;  // [P, N, K]
};

// A null gradient is not computed, here and below.
template <class T>
struct FcmMembershipsBackward {
  FcmInput<T> in;
  const T* grad;    // [P, N, K]
  T* grad_x;        // [P, N, D]
  T* grad_centers;  // [P, K, D]
};

// Sums over the rows, under the memberships of `in` or else under those that its centres give.
// Any output may be null.
template <class T>
struct FcmSums {
  FcmInput<T> in;
  double* sums;       // [P, K, D] of w u^m x
  double* totals;     // [P, K] of w u^m
  double* objective;  // [P] of w u^m d
  T* means;           // [P, K, D] sums / totals; without weight, the input centre or else 0
  T* rounded_objective;
};

// `in.centers` holds the result of the forward pass, rounded to T.
template <class T>
struct FcmCentersBackward {
  FcmInput<T> in;
  const T* pull;          // [P, K, D] the gradient of a centre over its total weight
  const T* offset;        // [P, K] pull . (exact centre - rounded centre)
  T* grad_x;              // [P, N, D]
  T* grad_memberships;    // [P, N, K]
  T* grad_sample_weight;  // [P, N]
};

}  // namespace fuzzyext
