// Runs the table in op_cases.cc.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "tessera/ops/registry.h"
#include "tessera/runtime/execution/executor.h"
#include "tessera/runtime/execution/launch.h"
#include "tessera/runtime/execution/thread_state.h"
#include "tessera/runtime/execution/transfer.h"
#include "tessera/tests/ops/op_cases.h"
#include "tessera/tests/support/device_test.h"

namespace tessera::internal {
namespace {

struct RecordedCall {
  const OpDef* op;
  std::shared_ptr<const Params> params;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

// Keeps the calls, so that their kernels can be launched again into other memory.
class CallLog final : public Recorder {
 public:
  CallLog() { this_thread.recorder = this; }
  ~CallLog() { this_thread.recorder = nullptr; }

  void Record(const OpDef& op, const Params& params, Inputs inputs,
              absl::Span<const Tensor> outputs) override {
    calls.push_back({&op, params.Clone(), {}, {outputs.begin(), outputs.end()}});
    for (const Tensor* input : inputs) calls.back().inputs.push_back(*input);
  }

  std::vector<RecordedCall> calls;
};

// `value` as an element of `dtype`. Integers are cut toward zero, and wrap.
template <typename T>
T Converted(double value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<int64_t>(value));
  } else {
    return T(static_cast<ComputeType<T>>(value));
  }
}

Doubles RoundedTo(DType dtype, Doubles values) {
  VisitDType<kEveryType>(dtype, [&]<typename T>(T) {
    for (double& value : values) value = static_cast<ComputeType<T>>(Converted<T>(value));
  });
  return values;
}

// No op has a part in this, so a fault in one cannot hide in the operands of the others.
Tensor TensorOf(const Array& array, DType dtype) {
  Tensor tensor;
  VisitDType<kEveryType>(dtype, [&]<typename T>(T) {
    absl::FixedArray<T> elements(array.values.size());
    std::ranges::transform(array.values, elements.begin(), Converted<T>);
    tensor = Constant(absl::MakeConstSpan(elements), array.shape);
  });
  return tensor;
}

class OpTable : public DeviceTest {
 protected:
  // None is 0, so any may be a divisor.
  Doubles RandomValues(DType dtype, int64_t count) {
    constexpr int kLevels = 250;
    std::vector<int> levels(kLevels);
    std::iota(levels.begin(), levels.end(), 0);
    Doubles values;
    for (int64_t i = 0; i < count; ++i) {
      if (i % kLevels == 0) std::ranges::shuffle(levels, random_);
      const int level = levels[i % kLevels];
      const int whole = level < kLevels / 2 ? level - kLevels / 2 : level - kLevels / 2 + 1;
      const double jitter = std::uniform_real_distribution(-0.2, 0.2)(random_);
      if (kFloatingTypes.contains(dtype)) {
        values.push_back((whole + jitter) / 40);
      } else {
        values.push_back(dtype == DType::kBool ? level % 2 : whole);
      }
    }
    return values;
  }

  void Check(const OpCase& op_case, DType dtype) {
    SCOPED_TRACE(absl::StrCat(op_case.op, " of ", DTypeName(dtype)));
    Arrays arrays;
    std::vector<Tensor> operands;
    for (const OpOperand& operand : op_case.operands) {
      const DType type = operand.dtype.value_or(dtype);
      const Doubles values = operand.values.empty()
                                 ? RandomValues(type, operand.shape.num_elements())
                                 : operand.values;
      arrays.push_back({operand.shape, RoundedTo(type, values)});
      operands.push_back(TensorOf(arrays.back(), type));
    }
    Attrs attrs = op_case.attrs;
    if (!op_case.dtype_attr.empty()) attrs.Set(op_case.dtype_attr, dtype);

    CallLog log;
    const std::vector<Tensor> outputs = Execute(op_case.op, operands, attrs);
    const Arrays expected = op_case.reference(arrays);
    ASSERT_OK(outputs[0]);
    ASSERT_EQ(outputs.size(), expected.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType type = outputs[i].dtype();
      EXPECT_EQ(outputs[i].shape(), expected[i].shape);
      EXPECT_TRUE(IsNear(Values(outputs[i]), RoundedTo(type, expected[i].values), Tolerance(type)));
    }
    for (const RecordedCall& call : log.calls) {
      if (TraitsOf(*call.op).execution == Execution::kKernel) CheckGuards(call);
    }
  }

  // The kernel must write the same bytes again, and none beside them, both where it may use its
  // widest stores and where the output is aligned for one element only.
  static void CheckGuards(const RecordedCall& call) {
    const std::vector<Tensor>& outputs = call.outputs;
    Device& device = *DeviceOf(outputs[0]);
    for (const bool aligned : {true, false}) {
      std::vector<Tensor> guarded;
      std::vector<std::string> expected;
      std::vector<Tensor> windows;
      for (const Tensor& output : outputs) {
        const std::string guard(Pool::kAlignment + (aligned ? 0 : SizeOf(output.dtype())), '\xA5');
        expected.push_back(guard + BytesOf(output).value() + guard);
        const std::string blank(expected.back().size(), '\xA5');
        guarded.push_back(Upload(device, DType::kUInt8, blank.data(), {std::ssize(blank)}));
        windows.push_back(NewTensor(&device, output.dtype(), output.shape()));
        BindBuffer(windows.back(), BufferOf(guarded.back()), guard.size());
      }
      ASSERT_OK(LaunchKernel(*call.op, device, ViewsOf(Pointers(call.inputs)),
                             ViewsOf(Pointers(windows)), *call.params));
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::string written = BytesOf(guarded[i]).value();
        const size_t guard = (written.size() - ViewOf(outputs[i]).bytes()) / 2;
        EXPECT_EQ(written.substr(0, guard), expected[i].substr(0, guard));
        EXPECT_EQ(written.substr(written.size() - guard), expected[i].substr(0, guard));
        EXPECT_TRUE(IsNear(Values(windows[i]), Values(outputs[i]), Tolerance(outputs[i].dtype())));
      }
    }
  }

 private:
  std::mt19937 random_{1};
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(OpTable);

TEST(OpCases, CoverEveryBuiltInOp) {
  std::set<std::string_view> covered;
  for (const OpCase& op_case : OpCases()) covered.insert(op_case.op);
  std::set<std::string_view> built_in;
  for (const OpDef* op : ListOps()) {
    // Other tests register ops of their own.
    if (op->traits != nullptr) built_in.insert(op->name);
  }
  EXPECT_EQ(covered, built_in);
}

TEST_P(OpTable, EveryOpMatchesItsReferenceAndStaysWithinItsOutputs) {
  for (const OpCase& op_case : OpCases()) {
    const OpDef& op = *OpRegistry::Global().Find(op_case.op).value();
    for (const DType dtype : EveryDType()) {
      if (op.dtypes.contains(dtype)) Check(op_case, dtype);
    }
  }
}

}  // namespace
}  // namespace tessera::internal
