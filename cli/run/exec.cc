#include "cli/run/exec.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "tessera/config/local_job.h"

namespace tessera::cli {
namespace {

// A daemon that inherited this command's output would keep the reader from seeing the end of it.
void CloseAllBut(int kept) {
  std::vector<int> open_now;
  std::error_code unused;
  for (const auto& item : std::filesystem::directory_iterator("/proc/self/fd", unused)) {
    open_now.push_back(std::stoi(item.path().filename()));
  }
  for (const int descriptor : open_now) {
    if (descriptor != kept) close(descriptor);
  }
  for (int standard = 0; standard <= STDERR_FILENO; ++standard) open("/dev/null", O_RDWR);
}

}  // namespace

void Exec(std::vector<std::string> program) {
  const std::vector<char*> words = internal::NullTerminated(program);
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder == nullptr || chdir(folder) == 0) execvp(words[0], words.data());
  const int cause = errno;
  std::fprintf(stderr, "tessera: cannot run %s: %s. Give the path of a program.\n", words[0],
               std::strerror(cause));
  _exit(cause == ENOENT ? 127 : 126);
}

std::optional<std::string> CallInChild(const std::function<std::string()>& body) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return std::nullopt;
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    std::signal(SIGCHLD, SIG_DFL);
    const int out = fcntl(ends[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    CloseAllBut(out);
    const std::string text = body() + '\0';
    _exit(write(out, text.data(), text.size()) == std::ssize(text) ? 0 : 1);
  }
  close(ends[1]);
  // The text ends at a zero byte and not at end of file, because a grandchild may keep the pipe
  // open.
  std::string text;
  while (child > 0 && !text.ends_with('\0')) {
    char chunk[4096];
    const ssize_t count = read(ends[0], chunk, sizeof(chunk));
    if (count <= 0) break;
    text.append(chunk, count);
  }
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  if (!text.ends_with('\0')) return std::nullopt;
  text.pop_back();
  return text;
}

}  // namespace tessera::cli
