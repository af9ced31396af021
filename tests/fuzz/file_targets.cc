#include "tessera/tests/fuzz/target.h"
#include "tessera/train.h"

namespace tessera::fuzz {
namespace {

Context& Host() {
  static Context context({{MakeEmulatedPlatform({})}});
  return context;
}

void Touch(const Tensor& tensor) { Require(!tensor.ToString().starts_with("failed")); }

std::string WithLength(std::string_view header) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)).append(header);
}

// Few mutations keep the header's length right, so the input is also tried as header | data.
void ReadSafetensors(std::string_view input) {
  const size_t bar = std::min(input.find('|'), input.size());
  for (const std::string& bytes :
       {std::string(input), WithLength(input.substr(0, bar)).append(input.substr(bar))}) {
    const absl::StatusOr<Archive> archive = LoadSafetensors(Host(), AsFile(bytes));
    if (!Accepted(archive.status())) continue;
    for (const auto& [name, tensor] : archive->tensors) Touch(tensor);
  }
}

void ReadIdx(std::string_view input) {
  const absl::StatusOr<Tensor> tensor = LoadIdx(Host(), AsFile(input));
  if (Accepted(tensor.status())) Touch(*tensor);
}

}  // namespace

std::vector<Target> FileTargets() {
  using std::string_literals::operator""s;
  const std::string header =
      R"({"__metadata__":{"a":"b"},"x":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},
      "y":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]},"z":{"dtype":"I64","shape":[0],"data_offsets":[5,5]}})";
  const std::string idx = "\0\0\x08\x02\0\0\0\x01\0\0\0\x02\x07\x09"s;
  // One stored block, its checksum and its length.
  const std::string gzip =
      "\x1F\x8B\x08\0\0\0\0\0\0\x03\x01\x0E\0\xF1\xFF"s + idx + "\x41\x47\xB5\x1C\x0E\0\0\0"s;
  return {{"safetensors", ReadSafetensors, {header + "|abcd", WithLength(header) + "abcde"}},
          {"idx", ReadIdx, {idx, gzip}}};
}

}  // namespace tessera::fuzz
