// The instance-level partners of a batch. The series are sorted by family once, and then one warp
// lines up those that are present at a step.
#pragma once

#include "../mixing.h"
#include "device.h"

namespace fuzzyext::cuda {
namespace {

// A series in the sorted order, with the range of that order that its family fills.
struct Member {
  int32_t series, begin, end;
};

__global__ void find_families(Batch batch, int32_t* family) {
  const int64_t i = thread_index();
  if (i >= batch.series) return;
  int32_t first = batch.labelled(i) ? 0 : i;
  while (batch.labels[first] != batch.labels[i]) ++first;
  family[i] = first;
}

__global__ void sort_by_family(int32_t series, const int32_t* family, Member* members) {
  const int64_t i = thread_index();
  if (i >= series) return;
  int32_t begin = 0, end = 0, place = 0;
  for (int32_t j = 0; j < series; ++j) {
    begin += family[j] < family[i];
    end += family[j] <= family[i];
    place += family[j] == family[i] && j < i;
  }
  members[begin + place] = {static_cast<int32_t>(i), begin, end};
}

// The series present at one step, in line.
struct Line {
  FUZZYEXT_SHARED static int64_t ints(int64_t series) { return 5 * series + 1; }
  __device__ Line(int32_t* memory, int64_t room)
      : series(memory),
        family(series + room),
        inside(family + room),
        outside(inside + room),
        ahead(outside + room),
        size(ahead + room) {}

  __device__ bool one_family() const { return *size == 0 || family[0] == family[*size - 1]; }

  int32_t *series, *family;   // a family is named by its first place in the line
  int32_t *inside, *outside;  // places in the line; not drawn for one family, or with no seed
  int32_t* ahead;             // [B + 1]: how many are present before each of the sorted order
  int32_t* size;              // the last of those
};

class Lineup {
 public:
  Lineup(const Batch& batch, Context& context) : batch_(batch) {
    if (!batch.labels) return;
    constexpr int kThreads = 64;
    const unsigned blocks = blocks_for(batch.series, kThreads);
    int32_t* family = context.scratch<int32_t>(batch.series);
    members_ = context.scratch<Member>(batch.series);
    launch(context, find_families, blocks, kThreads, 0, batch, family);
    launch(context, sort_by_family, blocks, kThreads, 0, batch.series, family, members_);
  }

  // For a whole warp.
  __device__ void draw(int level, int32_t t, const Line& line) const {
    const int lane = lane_index();
    int32_t size = 0;
    for (int32_t first = 0; first < batch_.series; first += kWarp) {
      const int32_t k = first + lane;
      const bool present = k < batch_.series && t < batch_.length(member(k).series) >> level;
      const unsigned votes = warp_ballot(present);
      if (k < batch_.series) line.ahead[k] = size + __popc(votes & ((1u << lane) - 1));
      size += __popc(votes);
    }
    if (lane == 0) *line.size = size;
    __syncwarp();

    for (int32_t k = lane; k < batch_.series; k += kWarp) {
      const int32_t place = line.ahead[k];
      if (line.ahead[k + 1] == place) continue;
      const Member own = member(k);
      const int32_t start = line.ahead[own.begin], count = line.ahead[own.end] - start;
      line.series[place] = own.series;
      line.family[place] = start;
      if (!batch_.seed || count == size) continue;
      const Partners drawn =
          draw_places(batch_.series_key(level, own.series), t, start, count, size);
      line.inside[place] = drawn.inside;
      line.outside[place] = drawn.outside;
    }
  }

  __device__ Member member(int32_t k) const { return members_ ? members_[k] : Member{k, k, k + 1}; }

 private:
  Batch batch_;
  Member* members_ = nullptr;
};

}  // namespace
}  // namespace fuzzyext::cuda
