#include "tessera/ops/bulk_copy/kernels.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {

namespace {

constexpr int64_t kBytesForEachBlock = int64_t{kBlock} * 4 * sizeof(uint4);

// This struct is passed by value as a kernel argument. Its capacity is a template parameter so that
// a launch with few ranges has small arguments.
template <int kMaxRanges, int kMaxRecords>
struct Ranges {
  CopyRange ranges[kMaxRanges];
  uint32_t end_block[kMaxRanges];
  const FaultRecord* records[kMaxRecords];
  int record_count;
  bool if_failed;
};

// Each block finds the range that it belongs to.
template <int kMaxRanges, int kMaxRecords>
__global__ void __launch_bounds__(kBlock)
    BulkCopyKernel(const __grid_constant__ Ranges<kMaxRanges, kMaxRecords> all) {
  bool failed = false;
  for (int i = 0; i < all.record_count; ++i) failed |= all.records[i]->failed != 0;
  if (failed != all.if_failed) return;
  int which = 0;
  while (blockIdx.x >= all.end_block[which]) ++which;
  const CopyRange& range = all.ranges[which];
  const uint32_t first_block = which == 0 ? 0 : all.end_block[which - 1];
  const size_t first = size_t{blockIdx.x - first_block} * kBlock + threadIdx.x;
  const size_t step = size_t{all.end_block[which] - first_block} * kBlock;
  const uintptr_t addresses =
      reinterpret_cast<uintptr_t>(range.from) | reinterpret_cast<uintptr_t>(range.to);
  const size_t words = addresses % sizeof(uint4) == 0 ? range.bytes / sizeof(uint4) : 0;
#pragma unroll 4
  for (size_t i = first; i < words; i += step) {
    static_cast<uint4*>(range.to)[i] =
        range.from == nullptr ? uint4{} : static_cast<const uint4*>(range.from)[i];
  }
  for (size_t i = words * sizeof(uint4) + first; i < range.bytes; i += step) {
    static_cast<char*>(range.to)[i] =
        range.from == nullptr ? char{0} : static_cast<const char*>(range.from)[i];
  }
}

template <int kMaxRanges, int kMaxRecords>
absl::Status LaunchSome(absl::Span<const CopyRange> ranges,
                        absl::Span<const FaultRecord* const> records, bool if_failed,
                        const KernelContext& context) {
  Ranges<kMaxRanges, kMaxRecords> all = {};
  int64_t blocks = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    // A copy that runs only after a fault gets one block for each range. Faults are rare, and every
    // block must read the fault records from host memory even if it then copies nothing.
    const int64_t most = if_failed ? 1 : 1 << 16;
    blocks += std::min(most, DivideUp(static_cast<int64_t>(ranges[i].bytes), kBytesForEachBlock));
    all.ranges[i] = ranges[i];
    all.end_block[i] = static_cast<uint32_t>(blocks);
  }
  for (const FaultRecord* record : records) all.records[all.record_count++] = record;
  all.if_failed = if_failed;
  return Launch<BulkCopyKernel<kMaxRanges, kMaxRecords>>(context, blocks, kBlock, all);
}

}  // namespace

absl::Status BulkCopy(Target, const BulkCopyParams& params, const KernelContext& context) {
  constexpr int kMaxRanges = 64;
  constexpr int kMaxRecords = 16;
  const absl::Span<const CopyRange> ranges = params.ranges;
  const absl::Span<const FaultRecord* const> records = params.records;
  const bool if_failed = params.condition == BulkCopyParams::Condition::kIfAnyFailed;
  if (ranges.size() <= 3 && records.size() <= 1) {
    return LaunchSome<3, 1>(ranges, records, if_failed, context);
  }
  // With more records than one launch takes, a range may be copied twice, which does no harm.
  absl::Status status;
  for (size_t record = 0; record == 0 || record < records.size(); record += kMaxRecords) {
    for (size_t range = 0; range < ranges.size(); range += kMaxRanges) {
      status.Update(LaunchSome<kMaxRanges, kMaxRecords>(ranges.subspan(range, kMaxRanges),
                                                        records.subspan(record, kMaxRecords),
                                                        if_failed, context));
    }
  }
  return status;
}

}  // namespace tessera::internal::cuda
