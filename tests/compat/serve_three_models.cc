// Serves a classifier, an embedder and a decoder with a cache side by side, each in a slice with a
// memory budget, on the CPU and on an emulated GPU. Compares every output with ONNX Runtime's. Then
// checks that a budget which is too small fails cleanly and alone, and that raising it is the cure.
//
// Usage: serve_three_models FOLDER
// The folder has NAME.onnx and NAME.safetensors for each model. The second holds "CALL.in.INPUT"
// and "CALL.out.OUTPUT" for the calls 0, 1 and so on.
#include <cmath>
#include <cstdlib>
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "tessera/io/safetensors.h"
#include "tessera/tessera.h"
#include "tessera/testing.h"

namespace ts = tessera;

namespace {

using Tensors = ts::OnnxModel::Tensors;

constexpr const char* kModels[] = {"classifier", "embedder", "decoder"};
constexpr int64_t kBudget = 8 << 20;
constexpr int64_t kLessThanWeights = 1024;
constexpr float kTolerance = 1e-4F;

void Expect(bool condition, const std::string& what) {
  if (condition) return;
  std::cerr << "FAILED: " << what << "\n";
  std::_Exit(1);
}

void ExpectOk(const absl::Status& status) { Expect(status.ok(), status.ToString()); }

template <typename T>
T Value(absl::StatusOr<T> result) {
  ExpectOk(result.status());
  return *std::move(result);
}

void ExpectClose(const ts::Tensor& actual, const ts::Tensor& expected, const std::string& what) {
  const std::vector<float> got = Value(actual.ToVector<float>());
  const std::vector<float> wanted = Value(expected.ToVector<float>());
  Expect(actual.shape() == expected.shape(), what + " has ONNX Runtime's shape");
  for (size_t i = 0; i < got.size(); ++i) {
    Expect(std::abs(got[i] - wanted[i]) <= kTolerance, what + " has ONNX Runtime's values");
  }
}

// The tensors whose names begin with `prefix`, under the rest of their names.
Tensors Under(const ts::Archive& archive, const std::string& prefix) {
  Tensors found;
  for (const auto& [name, tensor] : archive.tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

// Makes the recorded calls. An output "present_X" is the next call's input "past_X".
void Serve(const ts::OnnxModel& model, const ts::Archive& calls, const std::string& name) {
  Expect(!Under(calls, "0.out.").empty(), name + " has recorded results");
  Tensors inputs;
  for (int call = 0;; ++call) {
    const std::string prefix = std::to_string(call);
    const Tensors expected = Under(calls, prefix + ".out.");
    if (expected.empty()) return;
    for (const auto& [input, tensor] : Under(calls, prefix + ".in.")) {
      inputs[input] = tensor;
    }
    const Tensors outputs = model(inputs);
    Expect(outputs.size() == expected.size(), name + " gives every output");
    for (const auto& [output, tensor] : outputs) {
      ExpectClose(tensor, expected.at(output), name + "'s " + output + " of call " + prefix);
      Expect(tensor.device() == model.device(), name + "'s outputs stay in its slice");
      if (output.starts_with("present_")) inputs["past_" + output.substr(8)] = tensor;
    }
  }
}

void Check(const std::string& folder, const std::string& physical_device) {
  ts::Context context = ts::MakeTestContext({{ts::GiB(1)}});
  // The first slice holds the recorded tensors, so that they count against no model's budget.
  std::vector<ts::VirtualDevice> slices = {{.memory_limit = kBudget, .label = "records"}};
  for (const char* name : kModels) {
    slices.push_back({.memory_limit = kBudget, .label = name});
  }
  ExpectOk(context.SetVirtualDeviceConfiguration(physical_device, slices));

  const auto load = [&](const std::string& name) {
    return ts::OnnxModel::Load(context, folder + "/" + name + ".onnx", {.device = name});
  };
  const auto records = [&](const std::string& name) {
    return Value(ts::LoadSafetensors(context, folder + "/" + name + ".safetensors", "records"));
  };
  const auto load_and_serve = [&](const std::string& name) {
    Serve(Value(load(name)), records(name), name);
  };
  const auto set_budget = [&](const std::string& name, int64_t bytes) {
    ExpectOk(context.ReconfigureSlice({.memory_limit = bytes, .label = name}));
  };

  std::vector<std::future<void>> servers;
  for (const char* name : kModels) {
    servers.push_back(std::async(std::launch::async, load_and_serve, name));
  }
  for (std::future<void>& server : servers) {
    server.get();
  }
  for (const std::string name : kModels) {
    const ts::MemoryInfo memory = Value(context.GetMemoryInfo(name));
    Expect(memory.limit_bytes == kBudget, name + " has its budget");
    Expect(memory.peak_bytes > kLessThanWeights, name + "'s weights count against its slice");
    Expect(memory.peak_bytes <= kBudget, name + " keeps to its budget");
    Expect(memory.failed_allocations == 0, name + " has enough memory");
  }

  // A budget that is too small for the weights.
  set_budget("classifier", kLessThanWeights);
  Expect(absl::IsResourceExhausted(load("classifier").status()), "the load runs out of memory");
  Expect(Value(context.GetMemoryInfo("classifier")).current_bytes == 0, "it leaves nothing behind");

  // A budget that holds the weights and nothing else.
  set_budget("classifier", kBudget);
  const ts::OnnxModel classifier = Value(load("classifier"));
  const ts::Archive calls = records("classifier");
  set_budget("classifier", Value(context.GetMemoryInfo("classifier")).current_bytes);
  const absl::Status starved = classifier(Under(calls, "0.in.")).at("scores").Wait();
  Expect(absl::IsResourceExhausted(starved), "the call runs out of memory");
  load_and_serve("embedder");
  load_and_serve("decoder");

  set_budget("classifier", kBudget);
  Serve(classifier, calls, "classifier");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: serve_three_models FOLDER\n";
    return 2;
  }
  Check(argv[1], "CPU:0");
  Check(argv[1], "GPU:0");
  std::cout << "OK\n";
}
