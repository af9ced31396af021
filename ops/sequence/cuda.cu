#include <cub/device/device_segmented_radix_sort.cuh>

#include "tessera/ops/sequence/kernels.h"
#include "tessera/ops/support/launch.cuh"

namespace tessera::internal::cuda {
namespace {

// CUB's temporary storage. With double buffers, the sort needs almost none.
constexpr size_t kSortBytes = 1024;

template <typename T>
struct ListKeys {
  __device__ void operator()(int64_t i) const {
    const int64_t row = Walk::Divide(i, length);
    keys[i] = OrderKey(from[i], largest);
    positions[i] = static_cast<int>(i - row * length);
    if (i == 0) edges[0] = 0;
    if (positions[i] == length - 1) edges[row + 1] = static_cast<int>(i + 1);
  }
  const T* from;
  int64_t length;
  bool largest;
  uint64_t* keys;
  int* positions;
  int* edges;
};

struct TakeFirst {
  __device__ void operator()(int64_t i) const { to[i] = positions[i / k * length + i % k]; }
  const int* positions;
  int64_t length, k;
  int64_t* to;
};

}  // namespace

absl::Status Scan(Target, const ScanParams& params, const KernelContext& context) {
  return RunScan<Each>(params, context);
}

size_t TopIndicesScratch(Target, const KernelContext& c) {
  const int64_t count = c.input(0).size();
  const int64_t rows = count / c.input(0).shape[-1];
  return kSortBytes + 2 * count * (sizeof(uint64_t) + sizeof(int)) + (rows + 1) * sizeof(int);
}

// Sorts each row whole. The sort is stable, so equal elements keep their order.
absl::Status TopIndices(Target, bool largest, const KernelContext& c) {
  const TensorView& x = c.input(0);
  const int64_t count = x.size();
  const int64_t length = x.shape[-1];
  if (count > INT32_MAX) {
    return absl::InvalidArgumentError("a card sorts at most 2^31 elements. Split the tensor.");
  }
  auto* const words = reinterpret_cast<uint64_t*>(static_cast<char*>(c.scratch) + kSortBytes);
  int* const numbers = reinterpret_cast<int*>(words + 2 * count);
  int* const edges = numbers + 2 * count;
  cub::DoubleBuffer<uint64_t> keys(words, words + count);
  cub::DoubleBuffer<int> positions(numbers, numbers + count);
  absl::Status status;
  VisitDType<kArithmeticTypes>(x.dtype, [&]<typename T>(T) {
    status = Each::Run(c, count, 0, ListKeys<T>{x.as<T>(), length, largest, words, numbers, edges});
  });
  // A float32 or a half type, once widened to float64, has zeros in its low 29 bits. The sort can
  // skip those bits of the key.
  const int first_bit = kFloatingTypes.contains(x.dtype) && SizeOf(x.dtype) < 8 ? 29 : 0;
  size_t sort_bytes = kSortBytes;
  status.Update(LaunchStatus(cub::DeviceSegmentedRadixSort::SortPairs(
      c.scratch, sort_bytes, keys, positions, static_cast<int>(count),
      static_cast<int>(count / length), edges, edges + 1, first_bit, 64,
      static_cast<cudaStream_t>(c.cuda.stream))));
  if (!status.ok()) return status;
  return Each::Run(
      c, c.output().size(), 0,
      TakeFirst{positions.Current(), length, c.output().shape[-1], c.output().as<int64_t>()});
}

}  // namespace tessera::internal::cuda
