// Generates a handler for every function that takes a stream. Those are detected by their types, so
// a new toolkit's functions are covered too. Also generates one for each synchronous copy and fill,
// which uses the default stream implicitly.
#include <algorithm>
#include <string>
#include <type_traits>

#include "tessera/embed/stand_in/handlers.h"
#include "tessera/embed/stand_in/routing.h"

namespace tessera::stand_in {
namespace {

constexpr bool StartsWithAny(std::string_view name,
                             std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

// These functions describe the program's own stream, so they are not redirected to a twin.
constexpr bool DescribesHomeStream(std::string_view name) {
  return name == "cuStreamGetCtx" || name == "cuStreamGetCtx_ptsz" ||
         StartsWithAny(name, {"cuStreamGetPriority", "cuStreamGetId", "cuStreamGetFlags",
                              "cuStreamGetDevice", "cuStreamCopyAttributes"});
}

constexpr Use UseOf(std::string_view name) {
  if (StartsWithAny(name, {"cuStreamSynchronize", "cuStreamQuery"})) return Use::kWait;
  if (StartsWithAny(name, {"cuStreamIsCapturing", "cuStreamGetCaptureInfo",
                           "cuStreamUpdateCaptureDependencies"})) {
    return Use::kInspect;
  }
  return Use::kQueue;
}

template <typename T>
constexpr bool kHasStream = std::is_same_v<T, CUstream> || std::is_same_v<T, const CUlaunchConfig*>;

// Finds the stream among a call's arguments, and puts another in its place.
class StreamArgument {
 public:
  template <typename T>
  void Read(const T&) {}
  void Read(CUstream stream) { given_ = stream; }
  void Read(const CUlaunchConfig* config) {
    if (config != nullptr) given_ = config->hStream;
  }
  CUstream given() const { return given_; }

  template <typename T>
  T Replace(T other, CUstream) {
    return other;
  }
  CUstream Replace(CUstream, CUstream stream) { return stream; }
  const CUlaunchConfig* Replace(const CUlaunchConfig* config, CUstream stream) {
    if (config == nullptr) return nullptr;
    config_ = *config;
    config_.hStream = stream;
    return &config_;
  }

 private:
  CUstream given_ = nullptr;
  CUlaunchConfig config_;
};

template <EntryPoint kEntry, typename... Arguments>
CUresult Routed(Arguments... arguments) {
  const auto real = Real<CUresult (*)(Arguments...)>(kEntry);
  if (!is_routing.load(std::memory_order_relaxed)) return real(arguments...);
  StreamArgument stream;
  (stream.Read(arguments), ...);
  constexpr bool kIsPerThread = IsPerThread(kEntry);
  constexpr Use kUse = UseOf(NameOf(kEntry));
  const Route route(stream.given(), kIsPerThread, kUse);
  TESSERA_CU_TRY(route.result());
  return real(stream.Replace(arguments, route.stream())...);
}

// The asynchronous counterpart of a synchronous copy or fill, which takes a stream as its last
// argument. Returns kCount if there is none, as for the first versions with 32-bit addresses.
EntryPoint AsynchronousForm(EntryPoint entry) {
  const auto find = [](const std::string& name) {
    return static_cast<EntryPoint>(std::ranges::find(kNames, name) - kNames.begin());
  };
  const std::string_view name = NameOf(entry);
  const std::string stem(name.substr(0, name.find('_')));
  const bool is_second_version = name.find("_v2") != std::string_view::npos;
  if (!is_second_version && find(stem + "_v2") != EntryPoint::kCount) return EntryPoint::kCount;
  const EntryPoint second = find(stem + "Async_v2");
  return second != EntryPoint::kCount ? second : find(stem + "Async");
}

template <EntryPoint kEntry>
std::atomic<EntryPoint> asynchronous_form;

template <EntryPoint kEntry, typename... Arguments>
CUresult Synchronous(Arguments... arguments) {
  const auto real = Real<CUresult (*)(Arguments...)>(kEntry);
  if (!is_routing.load(std::memory_order_relaxed)) return real(arguments...);
  const EntryPoint asynchronous = asynchronous_form<kEntry>;
  constexpr bool kIsPerThread = IsPerThread(kEntry);
  CUstream home = kIsPerThread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  CUstream twin = nullptr;
  {
    const Route route(home, kIsPerThread, Use::kQueue);
    TESSERA_CU_TRY(route.result());
    twin = route.stream();
    if (twin == home) return real(arguments...);
    if (asynchronous != EntryPoint::kCount) {
      TESSERA_CU_TRY(Real<CUresult (*)(Arguments..., CUstream)>(asynchronous)(arguments..., twin));
    }
  }
  TESSERA_CU_TRY(TESSERA_REAL(cuStreamSynchronize)(twin));
  if (asynchronous != EntryPoint::kCount) return CUDA_SUCCESS;
  // The few copies without an asynchronous form run on the home stream, between two
  // synchronizations.
  TESSERA_CU_TRY(real(arguments...));
  return TESSERA_REAL(cuStreamSynchronize)(home);
}

template <EntryPoint kEntry, typename... Arguments>
void Add(HandlerTable& table, CUresult (*)(Arguments...)) {
  constexpr std::string_view kName = NameOf(kEntry);
  Handler& handler = table[static_cast<size_t>(kEntry)];
  if constexpr ((kHasStream<Arguments> || ...)) {
    if constexpr (!DescribesHomeStream(kName)) {
      handler = {Handling::kConfines, reinterpret_cast<void*>(&Routed<kEntry, Arguments...>)};
    }
  } else if constexpr (kName.starts_with("cuMemcpy") || kName.starts_with("cuMemset")) {
    asynchronous_form<kEntry> = AsynchronousForm(kEntry);
    handler = {Handling::kConfines, reinterpret_cast<void*>(&Synchronous<kEntry, Arguments...>)};
  }
}

}  // namespace

void AddRoutingHandlers(HandlerTable& table) {
#define TESSERA_ENTRY_POINT(name) Add<EntryPoint::name>(table, decltype(&::name){});
#include "tessera/embed/stand_in/entry_points.inc"
#undef TESSERA_ENTRY_POINT
}

}  // namespace tessera::stand_in
