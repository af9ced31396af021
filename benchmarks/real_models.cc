// tessera's side of real_models.py, which writes the files that this reads.
// Usage: real_models MODEL INPUTS OUTPUT [SM_COUNT]
//
// MODEL is an ONNX file, or a decoder's weights. It prints the seconds to its first result. Then,
// for each line of its input, it saves a result, and prints a call's median time and its peak
// memory.
#include <iostream>

#include "absl/strings/str_cat.h"
#include "benchmarks/timing.h"
#include "tessera/nn.h"

namespace tessera {
namespace {

using Tensors = std::map<std::string, Tensor>;

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::_Exit(1);
}

template <typename T>
T Required(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// The decoders of peers/models.py. Only Llama's norms lack offsets, and only GPT-2 has biases.
class Decoder {
 public:
  explicit Decoder(Tensors weights) : weights_(std::move(weights)) {
    for (const auto& [name, tensor] : weights_) {
      if (name.ends_with("_cache")) caches_.emplace(name, Variable(tensor, false));
    }
    std::erase_if(weights_, [&](const auto& entry) { return caches_.contains(entry.first); });
  }

  Tensor operator()(const Tensor& tokens, const Tensor& position) const {
    const Tensor rates = Pow(1e4F, Range(0, -1, -2.0 / kHeadWidth, DType::kFloat32));
    const Tensor angles = Cast(position, DType::kFloat32) * rates;
    Tensor x = Gather(weights_.at("embedding.weight"), tokens);
    for (int i = 0; weights_.contains(absl::StrCat("layers.", i, ".up.weight")); ++i) {
      const std::string layer = absl::StrCat("layers.", i, ".");
      x = x + Linear(layer + "out", Attend(layer, Norm(layer + "first_norm", x), position, angles));
      const Tensor up = Linear(layer + "up", Norm(layer + "second_norm", x));
      x = x + Linear(layer + "down", is_llama() ? Gated(up) : Gelu(up));
    }
    const Tensor last = Reshape(Slice(x, {0, x.shape()[1] - 1, 0}, {-1, 1, -1}), {1, -1});
    return Linear("embedding", Norm("last_norm", last));
  }

 private:
  static constexpr int64_t kHeadWidth = 64;

  bool is_llama() const { return !weights_.contains("layers.0.up.bias"); }

  Tensor Linear(const std::string& name, const Tensor& x) const {
    const Tensor y = MatMul(x, weights_.at(name + ".weight"), {.transpose_b = true});
    return weights_.contains(name + ".bias") ? y + weights_.at(name + ".bias") : y;
  }

  Tensor Norm(const std::string& name, const Tensor& x) const {
    const Tensor& scale = weights_.at(name + ".weight");
    if (!weights_.contains(name + ".bias")) return RmsNorm(x, scale, 1e-5);
    return LayerNorm(x, scale, weights_.at(name + ".bias"), 1e-5);
  }

  static Tensor Gated(const Tensor& x) {
    const std::vector<Tensor> halves = Split(x, 2, -1);
    return Silu(halves[0]) * halves[1];
  }

  Tensor Attend(const std::string& layer, const Tensor& x, const Tensor& position,
                const Tensor& angles) const {
    const int64_t length = x.shape()[1];
    const Tensor all =
        Transpose(Reshape(Linear(layer + "qkv", x), {1, length, -1, kHeadWidth}), {0, 2, 1, 3});
    const int64_t heads = x.shape()[2] / kHeadWidth;
    const int64_t key_heads = (all.shape()[1] - heads) / 2;
    Tensor queries = Slice(all, {0, 0, 0, 0}, {1, heads, -1, -1});
    Tensor keys = Slice(all, {0, heads, 0, 0}, {1, key_heads, -1, -1});
    Tensor values = Slice(all, {0, heads + key_heads, 0, 0}, {1, key_heads, -1, -1});
    if (is_llama()) {
      queries = RotaryEmbedding(queries, Cos(angles), Sin(angles));
      keys = RotaryEmbedding(keys, Cos(angles), Sin(angles));
    }
    AttentionOptions options = {.causal = true};
    if (!caches_.empty()) {
      const Tensor corner = position * position_axis_;
      Require(caches_.at(layer + "key_cache").AssignSlice(corner, keys));
      Require(caches_.at(layer + "value_cache").AssignSlice(corner, values));
      keys = caches_.at(layer + "key_cache");
      values = caches_.at(layer + "value_cache");
      options.key_length = position + 1;
    }
    return Reshape(Transpose(Attention(queries, keys, values, options), {0, 2, 1, 3}),
                   {1, length, -1});
  }

  Tensors weights_;
  std::map<std::string, Variable> caches_;
  const Tensor position_axis_ = Constant(std::vector<int64_t>{0, 0, 1, 0});
};

std::function<Tensor()> LoadModel(Context& context, const std::string& path,
                                  const Tensors& inputs) {
  if (path.ends_with(".onnx")) {
    const OnnxModel model = Required(OnnxModel::Load(context, path, {.dtype = DType::kBFloat16}));
    const OnnxModel::Tensors named(inputs.begin(), inputs.end());
    return [=] { return model(named).begin()->second; };
  }
  const auto decoder =
      std::make_shared<Decoder>(Required(LoadSafetensors(context, path, "GPU:0")).tensors);
  const Function function(
      [=](const Tensor& tokens, const Tensor& position) { return (*decoder)(tokens, position); });
  return [=, tokens = inputs.at("tokens"), position = inputs.at("position")] {
    return function(tokens, position);
  };
}

void Serve(const std::vector<std::string>& arguments) {
  Context context;
  VirtualDevice slice = {.memory_limit = GiB(4)};
  if (arguments.size() > 3) slice.sm_count = std::stoi(arguments[3]);
  Require(context.SetVirtualDeviceConfiguration("GPU:0", {slice}));
  const DeviceScope on(context, "GPU:0");
  const auto call = LoadModel(context, arguments[0],
                              Required(LoadSafetensors(context, arguments[1], "GPU:0")).tensors);
  Require(context.Sync());
  const auto timed_call = [&] { return timing::Seconds([&] { Require(call().Wait()); }); };
  std::cout << std::unitbuf;  // The caller waits for each line.
  std::cout << timed_call() << "\n";
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<double> times(200);
    std::ranges::generate(times, timed_call);
    std::ranges::sort(times);
    Require(SaveSafetensors({{{"output", call()}}}, arguments[2]));
    std::cout << times[times.size() / 2] << " " << context.GetMemoryInfo("GPU:0")->peak_bytes
              << "\n";
  }
}

}  // namespace
}  // namespace tessera

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "Usage: real_models MODEL INPUTS OUTPUT [SM_COUNT]\n";
    return 2;
  }
  tessera::Serve({argv + 1, argv + argc});
}
