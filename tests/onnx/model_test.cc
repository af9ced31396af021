// OnnxModel as an app uses it. files_test.py has the features of the format, and damaged files.
#include <fstream>
#include <thread>

#include "tessera/capi/tessera.h"
#include "tessera/tests/onnx/builder.h"
#include "tessera/tests/support/device_test.h"

namespace tessera {
namespace {

constexpr int64_t kWidth = 512;

std::string SavedModel(const OnnxBuilder& builder) {
  std::string path = testing::TempDir() + "/model" + std::to_string(getpid()) + ".onnx";
  std::ofstream(path, std::ios::binary) << builder.Bytes();
  return path;
}

// Each element of y is the mean of its row of x. The weight takes 1 MiB.
OnnxBuilder Averaging() {
  OnnxBuilder builder;
  builder.Input("x", {-1, kWidth})
      .Weight("w", {kWidth, kWidth}, std::vector(kWidth * kWidth, 1.0F / kWidth))
      .Node("MatMul", {"x", "w"}, {"product"})
      .Node("Shape", {"x"}, {"shape"})
      .Node("Reshape", {"product", "shape"}, {"y"})
      .Output("y");
  return builder;
}

class OnnxModels : public HardwareTest {
 protected:
  OnnxModel Load(const OnnxBuilder& builder, std::optional<DType> dtype = {}) {
    return OnnxModel::Load(*context_, SavedModel(builder), {Name(0), dtype}).value();
  }
  Tensor Rows(int64_t count, double value) {
    const DeviceScope on(*context_, Name(0));
    return Fill({count, kWidth}, value);
  }
  int64_t BytesInUse() { return context_->GetMemoryInfo(Name(0))->current_bytes; }
};
TESSERA_ON_ALL_DEVICES_AND_PLUGIN(OnnxModels);

TEST_P(OnnxModels, AFailureToCompileIsReported) {
  const OnnxModel model = Load(Averaging());
  setenv("TESSERA_PASSES", "none", 1);
  const absl::Status status = model({{"x", Rows(2, 1)}}).at("y").status();
  unsetenv("TESSERA_PASSES");
  EXPECT_FAILS(status, kInvalidArgument, "TESSERA_PASSES");
}

TEST_P(OnnxModels, WeightsCountAgainstTheirSlice) {
  if (on_plugin()) GTEST_SKIP() << "A plug-in's device has no slices.";
  SplitInto({{.memory_limit = MiB(8)}, {.memory_limit = MiB(2)}});
  {
    const OnnxModel model = Load(Averaging());
    EXPECT_EQ(model.device(), "/device:" + Name(0));
    EXPECT_EQ(BytesInUse(), MiB(1));
  }
  EXPECT_EQ(BytesInUse(), 0);
  const Tensor filler = Occupy(1, MiB(1.5));
  const DeviceScope on(*context_, Name(1));
  EXPECT_FAILS(OnnxModel::Load(*context_, SavedModel(Averaging())), kResourceExhausted, "weights");
}

TEST_P(OnnxModels, ItServesSeveralThreadsAndShapes) {
  const OnnxModel model = Load(Averaging());
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 12; ++call) {
        const int64_t rows = 1 + call % 3;
        const Tensor y = model({{"x", Rows(rows, thread + call)}}).at("y");
        EXPECT_EQ(Values(y), Doubles(rows * kWidth, thread + call));
      }
    });
  }
}

TEST_P(OnnxModels, OutputsFeedTheNextCallWithoutACopy) {
  OnnxBuilder builder;
  builder.Input("past", {-1})
      .Weight("one", {1}, std::vector{1.0F})
      .Node("Concat", {"past", "one"}, {"present"}, {{"axis", {0}}})
      .Output("present");
  context_->SetDevicePolicy(DevicePolicy::kExplicit);
  const OnnxModel model = Load(builder);
  Tensor cache = On(0, std::vector<float>());
  for (int step = 0; step < 20; ++step) cache = model({{"past", cache}}).at("present");
  EXPECT_EQ(Values(cache), Doubles(20, 1));
}

TEST_P(OnnxModels, AShapeFromAnInputIsReadOnEveryCall) {
  OnnxBuilder builder;
  builder.Input("x", {6}).Input("shape", {2}, OnnxBuilder::kInt64);
  const OnnxModel model = Load(builder.Node("Reshape", {"x", "shape"}, {"y"}).Output("y"));
  for (const int64_t rows : {1, 2, 3, 6}) {
    const auto outputs =
        model({{"x", On(0, std::vector(6, 1.0F))}, {"shape", On(0, {rows, int64_t{-1}})}});
    EXPECT_EQ(outputs.at("y").shape(), (Shape{rows, 6 / rows}));
  }
}

TEST_P(OnnxModels, SixteenBitsHalveTheWeightsAndKeepMasksAndPositions) {
  OnnxBuilder builder = Averaging();
  builder.Input("position", {1}, OnnxBuilder::kInt64)
      .Weight("lowest", {}, std::vector{std::numeric_limits<float>::lowest()})
      .Node("Sub", {"y", "y"}, {"zeros"})
      .Node("Mul", {"zeros", "lowest"}, {"mask"})
      .Node("Cast", {"position"}, {"angle"}, {{"to", {OnnxBuilder::kFloat}}})
      .Node("Sin", {"angle"}, {"sine"})
      .Node("Add", {"mask", "sine"}, {"z"})
      .Output("z");
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const OnnxModel model = Load(builder, dtype);
    EXPECT_LT(BytesInUse(), MiB(0.6));
    EXPECT_EQ(model.inputs()[0].dtype, dtype);
    for (int call = 0; call < 3; ++call) {
      const Tensor z = model({{"x", Rows(1, 3)}, {"position", On(0, {int64_t{4099}})}}).at("z");
      EXPECT_EQ(z.dtype(), dtype);
      EXPECT_TRUE(IsNear(Values(z), Doubles(kWidth, std::sin(4099)), Tolerance(dtype)));
    }
  }
}

TEST_P(OnnxModels, WrongInputsNameWhatWasExpected) {
  const OnnxModel model = Load(Averaging());
  EXPECT_EQ(model.outputs()[0].ToString(), "y: float32[...]");
  const std::string expected = "x: float32[n,512]";
  EXPECT_FAILS(model({}).at("y"), kInvalidArgument, "missing", expected);
  EXPECT_FAILS(model({{"X", Rows(1, 0)}}).at("y"), kInvalidArgument, "no input \"X\"", expected);
  EXPECT_FAILS(model({{"x", Transpose(Rows(2, 0))}}).at("y"), kInvalidArgument, "[512,2]",
               expected);
  EXPECT_FAILS(model({{"x", Rows(1, 0) > 0}}).at("y"), kInvalidArgument, "bool", expected);
  EXPECT_OK(context_->Sync());
}

TEST_P(OnnxModels, ABadIndexFailsOneCallOnly) {
  OnnxBuilder builder;
  builder.Input("id", {}, OnnxBuilder::kInt64).Weight("table", {2}, std::vector{5.0F, 7.0F});
  const OnnxModel model = Load(builder.Node("Gather", {"table", "id"}, {"y"}).Output("y"));
  for (int call = 0; call < 3; ++call) {
    EXPECT_FAILS(model({{"id", On(0, int64_t{2})}}).at("y"), kInvalidArgument, "index 2");
    EXPECT_EQ(Values(model({{"id", On(0, int64_t{-1})}}).at("y")), Doubles{7});
  }
}

TEST_P(OnnxModels, ItRunsWithinAFunctionAndATape) {
  const OnnxModel model = Load(Averaging());
  const Function gradient([&](const Tensor& x) {
    GradientTape tape;
    tape.Watch(x);
    return tape.Gradient(Square(model({{"x", x}}).at("y")), x);
  });
  for (const int value : {1, 2}) {
    EXPECT_EQ(Values(gradient(Rows(1, value))), Doubles(kWidth, 2 * value));
  }
}

TEST(OnnxInC, DescribesAndRunsAModel) {
  const tessera_context_options emulated = {sizeof(emulated), nullptr, "1GiB", 0, 0};
  tessera_context* context = nullptr;
  ASSERT_EQ(tessera_context_create(&emulated, &context), nullptr);
  tessera_onnx_model* model = nullptr;
  ASSERT_EQ(tessera_onnx_load(context, SavedModel(Averaging()).c_str(), nullptr, &model), nullptr);
  tessera_onnx_value_info info = {};
  info.size = sizeof(info);
  ASSERT_EQ(tessera_onnx_get_input(model, 0, &info), nullptr);
  EXPECT_EQ(
      std::tuple(std::string(info.name), info.rank, info.dims[0], std::string(info.dim_names[0])),
      std::tuple("x", 2, -1, "n"));

  std::vector<float> values(kWidth);
  values[0] = kWidth;
  const int64_t dims[] = {1, kWidth};
  const size_t bytes = kWidth * sizeof(float);
  tessera_tensor* x = nullptr;
  tessera_tensor* y = nullptr;
  ASSERT_EQ(
      tessera_tensor_create(context, "CPU:0", TESSERA_FLOAT32, dims, 2, values.data(), bytes, &x),
      nullptr);
  tessera_status* const wrong_count = tessera_onnx_run(model, &x, 1, &y, 2);
  EXPECT_THAT(tessera_status_message(wrong_count), testing::HasSubstr("1 outputs"));
  tessera_status_free(wrong_count);
  ASSERT_EQ(tessera_onnx_run(model, &x, 1, &y, 1), nullptr);
  // The model outlives its context.
  tessera_context_free(context);
  tessera_onnx_free(model);
  ASSERT_EQ(tessera_tensor_read(y, values.data(), bytes), nullptr);
  EXPECT_THAT(values, testing::Each(1));
  tessera_tensor_free(x);
  tessera_tensor_free(y);
}

}  // namespace
}  // namespace tessera
