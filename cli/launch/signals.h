#pragma once

#include <csignal>
#include <optional>

namespace tessera::cli {

// Receives the launcher's signals through a signalfd. A signal that was ignored when the launcher
// started, as SIGHUP is under nohup, stays ignored.
class SignalReader {
 public:
  SignalReader();

  // Negative if the signalfd could not be created.
  int descriptor() const { return descriptor_; }
  std::optional<int> Next() const;

  // Call this in a forked child. Restores the signal settings that the launcher started with.
  void Restore() const;
  // Starts a periodic timer whose signal interrupts any blocking call. A write to a terminal or a
  // socket can block even though poll has reported it ready.
  static void InterruptBlockingCalls();

 private:
  sigset_t original_mask_;
  bool children_were_ignored_;
  int descriptor_;
};

}  // namespace tessera::cli
