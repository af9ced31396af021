#include "tessera/tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "gtest/gtest.h"
#include "tessera/base/text_file.h"
#include "tessera/config/local_job.h"

namespace tessera {

Process::Process(std::vector<std::string> command, const std::vector<std::string>& environment) {
  static std::atomic<int> count = 0;
  output_path_ = WriteFile("process" + std::to_string(count++), "");
  command.insert(command.begin(), environment.begin(), environment.end());
  command.insert(command.begin(), "env");
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const std::string error_path = output_path_ + ".err";
  posix_spawn_file_actions_addopen(&files, 1, output_path_.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&files, 2, error_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  EXPECT_EQ(posix_spawnp(&pid_, "env", &files, nullptr, words.data(), environ), 0);
  posix_spawn_file_actions_destroy(&files);
}

Outcome Process::Wait() const {
  int status = 0;
  rusage usage = {};
  EXPECT_EQ(wait4(pid_, &status, 0, &usage), pid_);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          internal::ReadFile(output_path_).value(),
          internal::ReadFile(output_path_ + ".err").value(), usage.ru_maxrss * 1024};
}

std::string ThisProgram() { return std::filesystem::read_symlink("/proc/self/exe"); }

bool Process::Pause() const {
  int status = 0;
  kill(pid_, SIGSTOP);
  return waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status);
}

Process StartThisTest(std::vector<std::string> environment) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  environment.insert(environment.end(),
                     {"NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "UCX_NET_DEVICES=lo",
                      "XML_OUTPUT_FILE=", "TEST_PREMATURE_EXIT_FILE="});
  return Process(
      {ThisProgram(), std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()},
      environment);
}

void ExpectToPass(const Process& test) {
  const Outcome outcome = test.Wait();
  EXPECT_TRUE(outcome.exit_status == 0 &&
              outcome.out.find("[  PASSED  ] 1 test") != std::string::npos &&
              outcome.out.find("[  FAILED  ]") == std::string::npos)
      << "It exited with " << outcome.exit_status << ":\n"
      << outcome.out << outcome.err;
}

int FreePort() { return internal::FreeLoopbackPort().value(); }

std::string WriteFile(const std::string& name, const std::string& bytes) {
  const auto path = std::filesystem::path(testing::TempDir()) / std::to_string(getpid()) / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace tessera
