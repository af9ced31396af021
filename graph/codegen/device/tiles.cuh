// Products and convolutions of 16-bit elements on Hopper's tensor cores. A convolution is a product
// whose rows are the output's pixels, and whose depth (the K axis) runs through the filter's
// positions (taps) and their channels. A plain product has a single tap.
//
// A block computes one tile of the result. One producer thread issues the TMA copies that bring the
// operands into a ring of stages, 64 elements of the depth at a time. Each group of four warps
// multiplies 64 rows.
#pragma once

#include "tessera/graph/codegen/device/operands.cuh"

namespace tessera::internal::generated {

struct TapAxis {
  int output = 1;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;
};

struct TileProblem {
  int rows;
  int columns;
  int channels;
  int steps_of_block;  // With split-K, several blocks share a tile's depth.
  bool has_windows = false;
  TapAxis y{};
  TapAxis x{};
};

template <typename T, int kRows, int kColumns, int kStages, typename Sum>
class Tile {
 public:
  explicit Tile(const TileProblem& problem) : p_(problem) {
    const unsigned across = DivideUp(p_.columns, kColumns);
    const unsigned down = DivideUp(p_.rows, kRows);
    first_column_ = blockIdx.x % across * kColumns;
    first_row_ = blockIdx.x / across % down * kRows;
    part_ = blockIdx.x / across / down;
    const int all_steps = p_.y.taps * p_.x.taps * steps_of_tap();
    steps_ = Least(p_.steps_of_block, all_steps - part_ * p_.steps_of_block);
  }

  // `epilogue(part, row, column)` loads the epilogue's operands, and returns a function that takes
  // the eight sums at that position. `column` counts packs of eight. kWeightsAreSteady says that
  // the graph never writes the weights, so they can be copied before earlier kernels end.
  template <bool kWeightsAreSteady>
  void Run(const TensorMaps& maps, const auto& epilogue) const {
    if (threadIdx.x < kStages) {
      InitializeBarrier(Filled(threadIdx.x), 1);
      InitializeBarrier(Emptied(threadIdx.x), kThreads / kWarp);
      ShowBarriersToCopyEngine();
    }
    __syncthreads();
    if (threadIdx.x >= kThreads) {
      if (threadIdx.x == kThreads) Feed<kWeightsAreSteady>(maps);
      return;
    }
    WaitForEarlierKernels();
    if (!kLoadsEarly) Multiply();
    Finish<0>(epilogue);
  }

 private:
  static constexpr int kThreads = 2 * kRows;  // Excludes the producer's warp.
  static constexpr int kStep = 64;
  static constexpr int kLineBytes = kStep * sizeof(T);
  static constexpr int kStageBytes = (kRows + kColumns) * kLineBytes;
  static constexpr int kPitch = kColumns + 8;
  static constexpr int kSumBytes = kRows * kPitch * sizeof(Sum);
  static constexpr int kPacksOfThread = kColumns / 16;
  // A small tile has the registers to load the epilogue's operands before it multiplies.
  static constexpr bool kLoadsEarly = kPacksOfThread <= 6;

  int steps_of_tap() const { return DivideUp(p_.channels, kStep); }
  static char* Stage(unsigned step) { return SharedMemory() + step % kStages * kStageBytes; }
  // Once the product is done, the sums reuse the stages' memory. The barriers come after both.
  static uint64_t* Filled(unsigned step) {
    constexpr int kStart = kStages * kStageBytes > kSumBytes ? kStages * kStageBytes : kSumBytes;
    return reinterpret_cast<uint64_t*>(SharedMemory() + kStart) + step % kStages;
  }
  static uint64_t* Emptied(unsigned step) { return Filled(step) + kStages; }

  template <bool kWeightsAreSteady>
  void Feed(const TensorMaps& maps) const {
    const unsigned row = first_row_;
    const int x = row % p_.x.output * p_.x.stride - p_.x.before;
    const int y = row / p_.x.output % p_.y.output * p_.y.stride - p_.y.before;
    const int image = row / p_.x.output / p_.y.output;
    const auto tap_of = [&](unsigned step) {
      return (part_ * p_.steps_of_block + step) / steps_of_tap();
    };
    const auto channel_of = [&](unsigned step) {
      return (part_ * p_.steps_of_block + step) % steps_of_tap() * kStep;
    };
    const auto copy_weights = [&](int step) {
      ExpectBytes(Filled(step), kStageBytes);
      CopyBox(Stage(step) + kRows * kLineBytes, maps.weights, Filled(step), channel_of(step),
              tap_of(step), first_column_);
    };
    const auto copy_rows = [&](int step) {
      if (!p_.has_windows)
        return CopyBox(Stage(step), maps.rows, Filled(step), channel_of(step), 0, row);
      CopyPixels(Stage(step), maps.rows, Filled(step), channel_of(step), x, y, image,
                 tap_of(step) % p_.x.taps * p_.x.dilation,
                 tap_of(step) / p_.x.taps * p_.y.dilation);
    };

    PrefetchMap(maps.rows);
    if (!kWeightsAreSteady) WaitForEarlierKernels();
    for (int step = 0; step < Least(kStages, steps_); ++step) copy_weights(step);
    if (kWeightsAreSteady) WaitForEarlierKernels();
    for (int step = 0; step < Least(kStages, steps_); ++step) copy_rows(step);
#pragma unroll 1
    for (int step = kStages; step < steps_; ++step) {
      WaitForPhase(Emptied(step), (step / kStages - 1) % 2);
      copy_weights(step);
      copy_rows(step);
    }
  }

  // Leaves the tile's sums in shared memory, row by row.
  void Multiply() const {
    float sums[kColumns / 2] = {};
    const int own_rows = threadIdx.x / 128 * 64;
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      WaitForPhase(Filled(step), step / kStages % 2);
      StartTileProduct<T, kColumns>(sums, Stage(step) + own_rows * kLineBytes,
                                    Stage(step) + kRows * kLineBytes);
      WaitForTileProducts<1>(sums);
      if (step > 0 && threadIdx.x % kWarp == 0) Arrive(Emptied(step - 1));
    }
    WaitForTileProducts<0>(sums);
    MeetThreads<kThreads>(0);
    const int row = threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4;
    Sum* const corner = reinterpret_cast<Sum*>(SharedMemory()) + row * kPitch + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      Store<2>(corner + i % 2 * 8 * kPitch + i / 2 * 8, {Sum(sums[2 * i]), Sum(sums[2 * i + 1])});
    }
    MeetThreads<kThreads>(0);
  }

  // The recursion issues every pack's loads before the first store, which might alias them.
  template <int kPack>
  void Finish(const auto& epilogue) const {
    const int row = (kPack * kThreads + threadIdx.x) / (kColumns / 8);
    const int column = (kPack * kThreads + threadIdx.x) % (kColumns / 8) * 8;
    const auto finish = epilogue(part_, Least(first_row_ + row, p_.rows - 1),
                                 Least(first_column_ + column, p_.columns - 8) / 8);
    if constexpr (kPack + 1 < kPacksOfThread) {
      Finish<kPack + 1>(epilogue);
    } else if constexpr (kLoadsEarly) {
      Multiply();
    }
    if (first_row_ + row < p_.rows && first_column_ + column < p_.columns) {
      finish(Load<8>(reinterpret_cast<const Sum*>(SharedMemory()) + row * kPitch + column));
    }
  }

  const TileProblem p_;
  int first_row_;
  int first_column_;
  int part_;
  int steps_;
};

}  // namespace tessera::internal::generated
