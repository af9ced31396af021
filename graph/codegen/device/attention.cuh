// Attention for one head, with an online softmax as in the eager op: each query keeps its largest
// score so far, the sum of its weights, and the weighted sum of its values.
//
// `key_at(row, pack)`, and the like for the other operands, return the address of a pack of eight
// elements. `masked(query, key, score)` applies the mask.
#pragma once

#include "tessera/graph/codegen/device/rows.cuh"

namespace tessera::internal::generated {

struct AttentionRule {
  // Returns the end of the range of keys that the query attends to.
  int KeyEnd(int query, int length) const {
    if (!causal) return length;
    return Clamp(query + (queries_are_last ? length - queries : query_offset) + 1, 0, length);
  }
  float Normalized(float sum, float total) const {
    return total == 0 && !hidden_rows_are_nan ? 0 : sum * (1 / total);
  }

  int queries;
  int keys;
  float scale;
  bool causal;
  bool queries_are_last;
  int query_offset;
  bool hidden_rows_are_nan;
};

// The amount to subtract from the scores before exp. If all are -inf, subtracting that gives NaN.
inline float ShiftFor(float largest) { return largest == MinusInfinity() ? 0 : largest; }

// One block handles one query, and kLanes lanes handle each key. `query_pack(pack)` returns eight
// elements of the query, and `read_length()` the number of valid keys.
template <typename T, int kWidth, int kValueWidth, int kLanes, int kThreads, int kUnroll>
void AttendOneQuery(const AttentionRule& rule, int query, const auto& read_length,
                    const auto& query_pack, const auto& key_at, const auto& value_at,
                    const auto& masked, const auto& result_at) {
  constexpr int kGroups = kThreads / kLanes;
  const int pack = threadIdx.x % kLanes;
  const int key_pack = Least(pack, kWidth / 8 - 1);
  const int value_pack = Least(pack, kValueWidth / 8 - 1);
  const auto key_of = [](int first, int i) -> int {
    return first + i * kGroups + threadIdx.x / kLanes;
  };
  // A prefetch reads nothing, so it does no harm if an earlier kernel is still writing there.
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (pack % 2 != 0 || key_of(0, i) >= rule.keys) continue;
    PrefetchLine(key_at(key_of(0, i), key_pack));
    PrefetchLine(value_at(key_of(0, i), value_pack));
  }
  WaitForEarlierKernels();

  const int end = rule.KeyEnd(query, read_length());
  const Pack<T, 8> q = query_pack(key_pack);
  float largest = MinusInfinity();
  float total = 0;
  float sums[8] = {};
  int first = 0;
  do {
    // These loads are clamped to `rule.keys` rather than `end`, so they need not wait for the
    // length to be loaded.
    Pack<T, 8> keys[kUnroll];
    Pack<T, 8> values[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      const int key = Least(key_of(first, i), rule.keys - 1);
      keys[i] = Load<8>(key_at(key, key_pack));
      values[i] = Load<8>(value_at(key, value_pack));
    }
    float scores[kUnroll];
    float next = largest;
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      float product = 0;
#pragma unroll
      for (int k = 0; k < 8; ++k) product = std::fma(float(q.at[k]), float(keys[i].at[k]), product);
      product = AcrossThreads<kLanes>(pack == key_pack ? product : 0,
                                      [](float a, float b) { return a + b; });
      const int key = key_of(first, i);
      scores[i] = key < end ? masked(query, key, product * rule.scale) : MinusInfinity();
      next = fmaxf(next, scores[i]);
    }
    const float factor = FastExp(largest - ShiftFor(next));
    largest = next;
    total *= factor;
#pragma unroll
    for (float& sum : sums) sum *= factor;
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (key_of(first, i) >= end) continue;
      const float weight = FastExp(scores[i] - ShiftFor(largest));
      total += weight;
#pragma unroll
      for (int k = 0; k < 8; ++k) sums[k] = std::fma(weight, float(values[i].at[k]), sums[k]);
    }
    first += kGroups * kUnroll;
  } while (first < end);

  const float overall =
      AcrossThreads<kThreads>(largest, [](float a, float b) { return fmaxf(a, b); });
  const float factor = FastExp(largest - ShiftFor(overall));
  const auto across_keys = [&](float value) {
    value *= factor;
#pragma unroll
    for (int distance = kLanes; distance < kWarp; distance *= 2)
      value += ShuffleXor(value, distance);
    return value;
  };
  __shared__ float partials[kThreads / kWarp][kLanes * 8 + 1];
  float (&own)[kLanes * 8 + 1] = partials[threadIdx.x / kWarp];
  total = across_keys(total);
  if (threadIdx.x % kWarp == 0) own[kLanes * 8] = total;
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const float sum = across_keys(sums[k]);
    if (threadIdx.x % kWarp < kLanes) own[pack * 8 + k] = sum;
  }
  __syncthreads();
  for (int column = threadIdx.x; column < kValueWidth; column += kThreads) {
    float sum = 0;
    total = 0;
#pragma unroll
    for (const auto& partial : partials) {
      sum += partial[column];
      total += partial[kLanes * 8];
    }
    result_at(query, column / 8)[column % 8] = T(rule.Normalized(sum, total));
  }
}

// One block handles 64 queries of 16-bit elements. A team is four warps, each of which computes 16
// queries on the tensor cores; a lane then holds parts of two rows of scores, eight rows apart. Two
// teams process alternate tiles of keys, which halves the time.
template <typename T, int kWidth, int kValueWidth, int kTeams>
class QueryTile {
 public:
  static constexpr int kSide = 64;

  QueryTile(const AttentionRule& rule, int first_query) : rule_(rule), first_query_(first_query) {}

  void Run(const auto& read_length, const auto& query_at, const auto& key_at, const auto& value_at,
           const auto& masked, const auto& result_at) {
    WaitForEarlierKernels();
    CopyRows<kWidth>(queries(), query_at, first_query_, rule_.queries);
    length_ = read_length();
    const int end = rule_.KeyEnd(Least(first_query_ + kSide, rule_.queries) - 1, length_);
    const auto copy_keys = [&](int first) {
      if (first < end) {
        CopyRows<kWidth>(keys(first), key_at, first, end);
        CopyRows<kValueWidth>(values(first), value_at, first, end);
      }
      EndCopyGroup();
    };
    copy_keys(team() * kSide);
    copy_keys(team() * kSide + kTurn);
    WaitForCopies<1>();
    MeetThreads<kThreads>(team());
#pragma unroll
    for (int k = 0; k < kWidth / 16; ++k) {
      const int row = thread() / kWarp * 16 + lane() % 16;
      LoadFragments<false>(query_[k], queries() + row * (kWidth + 8) + k * 16 + lane() / 16 * 8);
    }
#pragma unroll 1
    for (int first = team() * kSide; first < end; first += kTurn) {
      float scores[kSide / 8][4] = {};
      Score(first, masked, scores);
      Weigh(scores);
      AddValues(first, scores);
      WaitForCopies<0>();
      MeetThreads<kThreads>(team());
      copy_keys(first + 2 * kTurn);
    }
    if (kTeams > 1) MergeTeams();
    if (team() == 0) Write(result_at);
  }

 private:
  static constexpr int kThreads = 128;
  static constexpr int kTurn = kTeams * kSide;
  static constexpr int kElementsOfTeam = kSide * (3 * (kWidth + 8) + 2 * (kValueWidth + 8));

  static int team() { return kTeams > 1 ? threadIdx.x / kThreads : 0; }
  static int thread() { return threadIdx.x % kThreads; }
  static int lane() { return threadIdx.x % kWarp; }
  int Query(int half) const { return first_query_ + thread() / kWarp * 16 + lane() / 4 + half * 8; }
  // Rows are padded by 8 elements to avoid bank conflicts. Keys and values are double-buffered.
  static T* queries() { return reinterpret_cast<T*>(SharedMemory()) + team() * kElementsOfTeam; }
  static T* keys(unsigned first) {
    return queries() + (1 + first / kTurn % 2) * kSide * (kWidth + 8);
  }
  static T* values(unsigned first) {
    return queries() + kSide * (3 * (kWidth + 8) + first / kTurn % 2 * (kValueWidth + 8));
  }

  template <int kColumns>
  static void CopyRows(T* to, const auto& at, int first, int end) {
#pragma unroll
    for (int turn = 0; turn < kSide * kColumns / 8 / kThreads; ++turn) {
      const int row = (turn * kThreads + thread()) / (kColumns / 8);
      const int pack = (turn * kThreads + thread()) % (kColumns / 8);
      StartCopy<16>(to + row * (kColumns + 8) + pack * 8, at(Least(first + row, end - 1), pack),
                    first + row < end);
    }
  }

  void Score(int first, const auto& masked, float (&scores)[kSide / 8][4]) const {
    const T* const corner =
        keys(first) + (lane() % 8 + lane() / 16 * 8) * (kWidth + 8) + lane() / 8 % 2 * 8;
#pragma unroll
    for (int k = 0; k < kWidth / 16; ++k) {
#pragma unroll
      for (int j = 0; j < kSide / 16; ++j) {
        uint32_t b[4];
        LoadFragments<false>(b, corner + j * 16 * (kWidth + 8) + k * 16);
        MultiplyFragments<T>(scores[2 * j], query_[k], b[0], b[1]);
        MultiplyFragments<T>(scores[2 * j + 1], query_[k], b[2], b[3]);
      }
    }
    const auto key_of = [&](int i) { return first + i / 4 * 8 + lane() % 4 * 2 + i % 2; };
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) {
      float& score = scores[i / 4][i % 4];
      score = masked(Least(Query(i / 2 % 2), rule_.queries - 1), Least(key_of(i), rule_.keys - 1),
                     score * rule_.scale);
    }
    if (first + kSide <= rule_.KeyEnd(first_query_, length_)) return;
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) {
      if (key_of(i) >= rule_.KeyEnd(Query(i / 2 % 2), length_))
        scores[i / 4][i % 4] = MinusInfinity();
    }
  }

  // Turns scores into weights, and rescales what has been summed so far.
  void Weigh(float (&scores)[kSide / 8][4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float next = largest_[half];
#pragma unroll
      for (const auto& four : scores) next = fmaxf(next, fmaxf(four[2 * half], four[2 * half + 1]));
      next = AcrossThreads<4>(next, [](float a, float b) { return fmaxf(a, b); });
      const float factor = FastExp(largest_[half] - ShiftFor(next));
      largest_[half] = next;
      totals_[half] *= factor;
#pragma unroll
      for (int i = 2 * half; i < 2 * half + 2; ++i) {
#pragma unroll
        for (auto& four : sums_) four[i] *= factor;
#pragma unroll
        for (auto& four : scores) {
          four[i] = FastExp(four[i] - ShiftFor(next));
          totals_[half] += four[i];
        }
      }
    }
  }

  // Each weight is split into its 16-bit rounding and the remainder, and both are multiplied, so
  // the result is as accurate as the eager op's.
  void AddValues(int first, const float (&weights)[kSide / 8][4]) {
    const T* const corner = values(first) + lane() % 16 * (kValueWidth + 8) + lane() / 16 * 8;
#pragma unroll
    for (int j = 0; j < kSide / 16; ++j) {
      uint32_t rounded[4];
      uint32_t rest[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* const pair = &weights[2 * j + i / 2][i % 2 * 2];
        rounded[i] = RoundPair<T>(pair[0], pair[1]);
        const auto taken = BitCast<Pack<T, 2>>(rounded[i]);
        rest[i] = RoundPair<T>(pair[0] - taken.at[0], pair[1] - taken.at[1]);
      }
#pragma unroll
      for (int c = 0; c < kValueWidth / 16; ++c) {
        uint32_t b[4];
        LoadFragments<true>(b, corner + j * 16 * (kValueWidth + 8) + c * 16);
        MultiplyFragments<T>(sums_[2 * c], rounded, b[0], b[1]);
        MultiplyFragments<T>(sums_[2 * c + 1], rounded, b[2], b[3]);
        MultiplyFragments<T>(sums_[2 * c], rest, b[0], b[1]);
        MultiplyFragments<T>(sums_[2 * c + 1], rest, b[2], b[3]);
      }
    }
  }

  // The second team passes its partial results to the first, through the shared memory that held
  // its keys and values.
  void MergeTeams() {
    T* const seconds =
        reinterpret_cast<T*>(SharedMemory()) + kElementsOfTeam + kSide * (kWidth + 8);
    const auto handed = [&](int i) -> float& {
      return reinterpret_cast<float*>(seconds)[i * kThreads + thread()];
    };
    if (team() == 1) {
#pragma unroll
      for (int i = 0; i < 4; ++i) handed(i) = i < 2 ? largest_[i] : totals_[i - 2];
#pragma unroll
      for (int i = 0; i < kValueWidth / 2; ++i) handed(4 + i) = sums_[i / 4][i % 4];
    }
    __syncthreads();
    if (team() == 1) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float shift = ShiftFor(fmaxf(largest_[half], handed(half)));
      const float own = FastExp(largest_[half] - shift);
      const float other = FastExp(handed(half) - shift);
      totals_[half] = totals_[half] * own + handed(2 + half) * other;
#pragma unroll
      for (int i = 0; i < kValueWidth / 2; ++i) {
        if (i / 2 % 2 == half)
          sums_[i / 4][i % 4] = sums_[i / 4][i % 4] * own + handed(4 + i) * other;
      }
    }
  }

  void Write(const auto& result_at) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = AcrossThreads<4>(totals_[half], [](float a, float b) { return a + b; });
      if (Query(half) >= rule_.queries) continue;
#pragma unroll
      for (int pack = 0; pack < kValueWidth / 8; ++pack) {
        Store<2>(result_at(Query(half), pack) + lane() % 4 * 2,
                 {T(rule_.Normalized(sums_[pack][2 * half], total)),
                  T(rule_.Normalized(sums_[pack][2 * half + 1], total))});
      }
    }
  }

  const AttentionRule rule_;
  const int first_query_;
  int length_ = 0;
  uint32_t query_[kWidth / 16][4];
  float largest_[2] = {MinusInfinity(), MinusInfinity()};
  float totals_[2] = {};
  float sums_[kValueWidth / 8][4] = {};
};

}  // namespace tessera::internal::generated
