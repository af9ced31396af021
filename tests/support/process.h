// Running programs and writing their files.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tessera {

struct Outcome {
  int exit_status = -1;  // 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
  int64_t peak_resident_bytes = 0;
};

class Process {
 public:
  // `environment` holds NAME=VALUE entries to add.
  explicit Process(std::vector<std::string> command,
                   const std::vector<std::string>& environment = {});
  Outcome Wait() const;
  // Stops it until SIGCONT. False if it has ended.
  bool Pause() const;
  pid_t pid() const { return pid_; }

 private:
  std::string output_path_;
  pid_t pid_ = -1;
};

std::string ThisProgram();
// Runs the current test in another process, whose network is the loopback interface.
Process StartThisTest(std::vector<std::string> environment);
void ExpectToPass(const Process& test);
int FreePort();

// Writes a file into the test's own folder, and returns its path.
std::string WriteFile(const std::string& name, const std::string& bytes);

}  // namespace tessera
