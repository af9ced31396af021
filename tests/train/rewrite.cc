// Usage: rewrite FROM TO LOGS. Copies a safetensors file, and logs each tensor's sum for
// TensorBoard.
#include <iostream>

#include "tessera/train.h"

int main(int argc, char** argv) {
  namespace ts = tessera;
  if (argc != 4) return 2;
  ts::Context context;
  const ts::Archive archive = ts::LoadSafetensors(context, argv[1]).value();
  const std::shared_ptr<ts::Logger> logger = ts::MakeTensorBoardLogger();
  absl::Status status = ts::SaveSafetensors(archive, argv[2]);
  status.Update(logger->Open(argv[3]));
  for (const int step : {0, 7}) {
    for (const auto& [name, tensor] : archive.tensors) {
      status.Update(logger->Log(
          step,
          {{name, step * ts::Sum(ts::Cast(tensor, ts::DType::kFloat64)).Item<double>().value()}}));
    }
  }
  std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
