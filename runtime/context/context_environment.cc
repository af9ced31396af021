// This is separate from the rest of Context so that only a program that reads config files links
// Protobuf.
#include <cstdlib>

#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/any_config.h"
#include "tessera/config/selection.h"
#include "tessera/runtime/context.h"

namespace tessera {

using internal::At;

absl::StatusOr<std::unique_ptr<Context>> Context::FromEnvironment(ContextOptions options) {
  if (const char* gpus = std::getenv("TESSERA_EMULATE_GPUS"); gpus != nullptr && *gpus != '\0') {
    TESSERA_ASSIGN_OR_RETURN(std::vector<int64_t> memory,
                             At("TESSERA_EMULATE_GPUS", internal::ParseEmulatedGpus(gpus)));
    std::erase_if(options.platforms, [](const auto& own) { return own && own->type() == "GPU"; });
    options.platforms.push_back(MakeEmulatedPlatform({.memory_bytes = std::move(memory)}));
  }
  auto context = std::make_unique<Context>(std::move(options));
  if (const char* path = std::getenv("TESSERA_CONFIG"); path != nullptr && *path != '\0') {
    const Machine machine = {.devices = context->ListPhysicalDevices()};
    TESSERA_ASSIGN_OR_RETURN(
        const Config config,
        At("TESSERA_CONFIG", internal::LoadAnyConfig(internal::UserPath(path), machine)));
    TESSERA_RETURN_IF_ERROR(At("TESSERA_CONFIG", context->Configure(config)));
  }
  return context;
}

}  // namespace tessera
