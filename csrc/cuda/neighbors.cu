// The nearest neighbours of neighbors.h. Rows are rounded to float16, and tensor cores write the
// rough distances of a batch of queries. Then a warp reads one query's twice: to set a limit, and
// to measure the points within it.
#include <algorithm>

#include "../neighbors.h"
#include "device.h"

namespace fuzzyext {
namespace {

using cuda::kWarp;
namespace wmma = cuda::wmma;

constexpr int kTile = 16, kTileValues = kTile * kTile;
constexpr int kWarps = 4, kThreads = kWarps * kWarp;
constexpr int kSide = 64;  // a warp multiplies kSide queries by kSide / 2 points
constexpr int kBlockQueries = 2 * kSide, kBlockPoints = kSide;
constexpr int kGroups = 4 * kWarp;  // the rough distances that a warp reads at once

// Rounded rows, as [rows / 16, depth, 16, 16], so that a warp loads a tile in one sweep.
struct Rounded {
  __half* tiles;
  RoundedRow* rows;
  int64_t depth;  // in tiles
};

__global__ void center_kernel(NearestNeighbors a, float* center, WorstRounding* worst) {
  const int64_t d = cuda::thread_index();
  if (d == 0) *worst = {0, 0};
  if (d >= a.features) return;
  center[d] = center_of<float>(a.points + d, a.n_points, a.features,
                               [](const float* from) { return __ldg(from); });
}

// A warp rounds one row. Those from `count` on are padding, and infinitely far from any other.
__global__ void __launch_bounds__(kThreads)
    round_kernel(const float* from, int64_t count, int64_t features, const float* center,
                 Rounded to, WorstRounding* worst) {
  const int64_t row = cuda::thread_index() / kWarp;
  const auto centered = [&](int64_t d) {
    return row < count && d < features ? __ldg(from + row * features + d) - __ldg(center + d) : 0;
  };
  float squares = 0, errors = 0;
  for (int64_t d = cuda::lane_index(); d < features; d += kWarp) {
    squares += centered(d) * centered(d);
  }
  const float length = sqrtf(cuda::warp_sum(squares)), scale = length / 1024;
  const bool usable = length >= RoundedRow::kLeast && length < RoundedRow::kMost;

  __half* tiles = to.tiles + row / kTile * to.depth * kTileValues + row % kTile * kTile;
  squares = 0;
  for (int64_t d = cuda::lane_index(); d < to.depth * kTile; d += kWarp) {
    const float scaled = usable ? centered(d) / scale : 0;
    const __half rounded = __float2half(scaled);
    tiles[d / kTile * kTileValues + d % kTile] = rounded;
    const float value = __half2float(rounded);
    squares += value * value, errors += (scaled - value) * (scaled - value);
  }
  // A tensor core truncates each of its 17 addends.
  const float noise = (features + features / 8 + 32) * 0x1p-23f;
  RoundedRow result = RoundedRow::of(scale, cuda::warp_sum(squares), cuda::warp_sum(errors), noise);
  if (!usable) result = length < RoundedRow::kLeast ? RoundedRow::zero() : RoundedRow::unknown();
  if (cuda::lane_index() > 0) return;
  to.rows[row] = row < count ? result : RoundedRow{0, INFINITY, 0};
  if (worst) {  // floats that are not negative rise with their bits
    atomicMax(reinterpret_cast<int*>(&worst->error), __float_as_int(result.error));
    atomicMax(reinterpret_cast<int*>(&worst->relative_error),
              __float_as_int(result.relative_error()));
  }
}

// rough [queries, columns]. The operands come through the L1 cache, which the four warps share.
__global__ void __launch_bounds__(kThreads)
    rough_kernel(Rounded queries, Rounded points, float* rough, int64_t columns) {
  constexpr int kDown = kSide / kTile, kAcross = kDown / 2, kRow = kAcross * kTile + 4;
  __shared__ __align__(32) float staged[kWarps][kTile * kRow];
  const int warp = cuda::warp_index(), lane = cuda::lane_index();
  const int64_t top = int64_t{blockIdx.y} * kBlockQueries + warp / 2 * kSide;
  const int64_t left = int64_t{blockIdx.x} * kBlockPoints + warp % 2 * kAcross * kTile;

  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums[kDown][kAcross];
#pragma unroll
  for (int i = 0; i < kDown * kAcross; ++i) wmma::fill_fragment(sums[i / kAcross][i % kAcross], 0);
  for (int64_t step = 0; step < points.depth; ++step) {
    const auto tile = [&](const Rounded& side, int64_t row) {
      return side.tiles + (row / kTile * side.depth + step) * kTileValues;
    };
    wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, __half, wmma::col_major> b[kAcross];
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      wmma::load_matrix_sync(b[j], tile(points, left + j * kTile), kTile);
    }
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, __half, wmma::row_major> a;
      wmma::load_matrix_sync(a, tile(queries, top + i * kTile), kTile);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) wmma::mma_sync(sums[i][j], a, b[j], sums[i][j]);
    }
  }

  const RoundedRow point = points.rows[left + lane];
#pragma unroll
  for (int i = 0; i < kDown; ++i) {
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      wmma::store_matrix_sync(staged[warp] + j * kTile, sums[i][j], kRow, wmma::mem_row_major);
    }
    __syncwarp();
    for (int r = 0; r < kTile; ++r) {
      const int64_t row = top + i * kTile + r;
      const RoundedRow query = queries.rows[row];
      const float product = staged[warp][r * kRow + lane] * point.scale * query.scale;
      rough[row * columns + left + lane] = query.square + point.square - 2 * product;
    }
    __syncwarp();
  }
}

// A value with k of a row's values at or below it: the k-th least of the minima of kGroups groups.
__device__ float kth_bound(const float4* row, int64_t columns, int64_t k) {
  if (k > kGroups) return INFINITY;
  float least[4] = {INFINITY, INFINITY, INFINITY, INFINITY};
#pragma unroll 4
  for (int64_t i = cuda::lane_index(); i < columns / 4; i += kWarp) {
    const float4 x = row[i];
    least[0] = fminf(least[0], x.x), least[1] = fminf(least[1], x.y);
    least[2] = fminf(least[2], x.z), least[3] = fminf(least[3], x.w);
  }
  // The highest number with under k minima below it, from its leading bits down.
  constexpr int kLastBit = 1 << 13;
  int bound = 0;
  for (int bit = 1 << 30; bit >= kLastBit; bit >>= 1) {
    int below = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      below += __popc(cuda::warp_ballot(__float_as_int(least[i]) < (bound | bit)));
    }
    if (below < k) bound |= bit;
  }
  return __int_as_float(min(bound + kLastBit, __float_as_int(INFINITY)));
}

// The warp puts `key` in its place among k sorted keys, and drops the last.
__device__ void insert(int64_t* keys, int64_t k, int64_t key) {
  for (int64_t first = (k - 1) / kWarp * kWarp; first >= 0; first -= kWarp) {
    const int64_t i = first + cuda::lane_index();
    const bool moves = i < k && keys[i] > key;
    const int64_t before = moves && i > 0 ? keys[i - 1] : key;
    const unsigned moving = cuda::warp_ballot(moves);
    __syncwarp();
    if (moves) keys[i] = max(before, key);
    __syncwarp();
    if (!(moving & 1)) return;
  }
}

__device__ float distance_of(int64_t key) { return __int_as_float(static_cast<int>(key >> 32)); }

// `a` describes the batch. Until the end, a query's row of the output indices holds keys.
__global__ void __launch_bounds__(kThreads)
    select_kernel(NearestNeighbors a, const RoundedRow* rounded, const WorstRounding* worst,
                  const float* rough, int64_t columns) {
  const int64_t query = cuda::thread_index() / kWarp;
  if (query >= a.n_queries) return;
  const int lane = cuda::lane_index();
  const float* x = a.queries + query * a.features;
  const auto* row = reinterpret_cast<const float4*>(rough + query * columns);
  int64_t* keys = a.indices + query * a.k;
  for (int64_t i = lane; i < a.k; i += kWarp) keys[i] = INT64_MAX;
  __syncwarp();

  const Screen screen(rounded[query], *worst);
  float limit = screen.limit_from_rough(kth_bound(row, columns, a.k));
  for (int64_t first = 0; first < columns; first += kGroups) {
    const float4 four = row[first / 4 + lane];
    const float values[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const bool real = first + 4 * lane + i < a.n_points;
      for (unsigned left = cuda::warp_ballot(real && !(values[i] > limit)); left;
           left &= left - 1) {
        const int64_t point = first + 4 * (__ffs(left) - 1) + i;
        float sum = 0;
#pragma unroll 4
        for (int64_t d = lane; d < a.features; d += kWarp) {
          const float difference = __ldg(x + d) - __ldg(a.points + point * a.features + d);
          sum = fmaf(difference, difference, sum);
        }
        insert(keys, a.k, neighbor_key(__float_as_uint(cuda::warp_sum(sum)), point));
        limit = fminf(limit, screen.limit_from_true(distance_of(keys[a.k - 1])));
      }
    }
  }

  __syncwarp();
  for (int64_t i = lane; i < a.k; i += kWarp) {
    a.distances[query * a.k + i] = distance_of(keys[i]);
    keys[i] &= INT32_MAX;
  }
}

void search(const NearestNeighbors& a, Context& context) {
  constexpr int64_t kRoughValues = 1 << 25, kMostQueries = 1 << 16;
  const int64_t columns = round_up(a.n_points, kGroups), depth = ceil_div(a.features, kTile);
  const int64_t most = std::min({a.n_queries, ceil_div(kRoughValues, columns), kMostQueries});
  const int64_t batch = round_up(most, kBlockQueries);
  const auto room_for = [&](int64_t rows) {
    return Rounded{context.scratch<__half>(rows * depth * kTile), context.scratch<RoundedRow>(rows),
                   depth};
  };
  const Rounded points = room_for(columns), queries = room_for(batch);
  float* center = context.scratch<float>(a.features);
  float* rough = context.scratch<float>(batch * columns);
  WorstRounding* worst = context.scratch<WorstRounding>(1);

  cuda::launch(context, center_kernel, cuda::blocks_for(a.features + 1, kThreads), kThreads, 0, a,
               center, worst);
  cuda::launch(context, round_kernel, cuda::blocks_for(columns, kWarps), kThreads, 0, a.points,
               a.n_points, a.features, center, points, worst);
  for (int64_t first = 0; first < a.n_queries; first += batch) {
    NearestNeighbors part = a;
    part.n_queries = std::min(batch, a.n_queries - first);
    part.queries += first * a.features, part.distances += first * a.k, part.indices += first * a.k;
    const unsigned down = cuda::blocks_for(part.n_queries, kBlockQueries);
    cuda::launch(context, round_kernel, down * kBlockQueries / kWarps, kThreads, 0, part.queries,
                 part.n_queries, a.features, center, queries, nullptr);
    cuda::launch(context, rough_kernel, dim3(cuda::blocks_for(columns, kBlockPoints), down),
                 kThreads, 0, queries, points, rough, columns);
    cuda::launch(context, select_kernel, cuda::blocks_for(part.n_queries, kWarps), kThreads, 0,
                 part, queries.rows, worst, rough, columns);
  }
}

}  // namespace

FUZZYEXT_KERNEL(NearestNeighbors, search)

}  // namespace fuzzyext
