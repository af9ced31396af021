#pragma once

namespace tessera::internal {

// While any SigtermWatch exists, SIGTERM does not end the process. The app's own handler still
// runs, and is reinstalled when the last watch is destroyed.
class SigtermWatch {
 public:
  SigtermWatch();
  ~SigtermWatch();
  SigtermWatch(const SigtermWatch&) = delete;
  SigtermWatch& operator=(const SigtermWatch&) = delete;

  // Whether SIGTERM has arrived since this watch was constructed. Thread-safe.
  bool has_seen_signal() const;

 private:
  const int signals_before_;
};

}  // namespace tessera::internal
