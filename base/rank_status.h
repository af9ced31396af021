// Encodes a status as a string, so that the ranks of a job can exchange their errors.
#pragma once

#include <string>
#include <vector>

#include "tessera/base/status.h"

namespace tessera::internal {

inline std::string PackStatus(int rank, const absl::Status& status) {
  if (status.ok()) return "";
  return absl::StrCat(std::string(1, static_cast<char>(status.code())), "rank ", rank, ": ",
                      status.message());
}

inline absl::Status FirstPackedError(const std::vector<std::string>& packed) {
  for (const std::string& text : packed) {
    if (!text.empty()) return {static_cast<absl::StatusCode>(text[0]), text.substr(1)};
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
