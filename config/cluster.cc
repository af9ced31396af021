#include "tessera/config/cluster.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tessera/base/status.h"
#include "tessera/base/suggest.h"
#include "tessera/base/text_file.h"
#include "tessera/config/local_job.h"

namespace tessera {
namespace internal {
namespace {

constexpr int kDefaultMainPort = 12910;
constexpr int kMostRanks = 1 << 16;

// Reads variables into a Cluster. It remembers which it read, and the first mistake.
class Detector {
 public:
  Detector(const Environment& environment, const std::string& hostname)
      : environment_(environment), hostname_(hostname) {}

  absl::StatusOr<Cluster> Run(std::string_view chosen) {
    static constexpr std::pair<std::string_view, void (Detector::*)()> kLaunchers[] = {
        {"tessera", &Detector::Elastic}, {"torchelastic", &Detector::Elastic},
        {"openmpi", &Detector::OpenMpi}, {"slurm", &Detector::Slurm},
        {"lsf", &Detector::Lsf},         {"kubeflow", &Detector::Kubeflow},
        {"none", &Detector::Alone}};
    c_.launcher =
        absl::AsciiStrToLower(chosen.empty() ? Text("TESSERA_LAUNCHER", "") : std::string(chosen));
    if (c_.launcher.empty()) c_.launcher = Guess();
    std::vector<std::string> names;
    for (const auto& [name, read] : kLaunchers) {
      names.emplace_back(name);
      if (name != c_.launcher) continue;
      (this->*read)();
      return Finish();
    }
    return Invalid("unknown launcher ", Quoted(c_.launcher), ". ", Suggest(c_.launcher, names));
  }

 private:
  bool Has(const char* name) {
    const auto found = environment_.find(name);
    if (found != environment_.end()) c_.evidence.insert(*found);
    return found != environment_.end();
  }

  std::string Text(const char* name, const std::optional<std::string>& otherwise = {}) {
    if (Has(name) && !environment_.at(name).empty()) return environment_.at(name);
    if (!otherwise) {
      status_.Update(Invalid("the launcher is ", c_.launcher, ", but ", name,
                             " is not set. Set it, ",
                             "or set TESSERA_LAUNCHER=none to run alone."));
    }
    return otherwise.value_or("");
  }

  int Number(const char* name, std::optional<int> otherwise = {}, int low = 0,
             int high = kMostRanks) {
    if (otherwise && !Has(name)) return *otherwise;
    const std::string text = Text(name);
    int number = 0;
    if (absl::SimpleAtoi(text, &number) && number >= low && number <= high) return number;
    status_.Update(
        Invalid(name, " is ", Quoted(text), ". Set it to a number from ", low, " to ", high, "."));
    return low;
  }

  int Port(const char* name, std::optional<int> otherwise) {
    return Number(name, otherwise, 1, 65535);
  }

  // The job's id, cut to its last `digits`.
  int JobNumber(const char* name, size_t digits) {
    const std::string id = Text(name);
    int number = 0;
    if (!absl::SimpleAtoi(id.substr(id.size() - std::min(id.size(), digits)), &number) ||
        number < 0) {
      status_.Update(
          Invalid(name, " is ", Quoted(id), ". Set it to a number, or set MASTER_PORT."));
    }
    return number;
  }

  // torchrun and mpirun may run inside a SLURM job, so they rank above it.
  std::string Guess() {
    if (Has("TORCHELASTIC_RUN_ID")) return "torchelastic";
    const bool lsf = Has("LSB_JOBID") && Has("LSB_DJOB_RANKFILE") &&
                     Has("JSM_NAMESPACE_LOCAL_RANK") && Has("JSM_NAMESPACE_SIZE");
    if (!lsf && Has("OMPI_COMM_WORLD_SIZE")) return "openmpi";
    // An interactive shell under SLURM is no task of a job.
    if (Has("SLURM_NTASKS")) {
      const std::string job = Text("SLURM_JOB_NAME", "");
      if (job != "bash" && job != "interactive") return "slurm";
    }
    return lsf ? "lsf" : "none";
  }

  void Ranks(const char* rank, const char* local_rank, const char* world_size) {
    c_.rank = Number(rank);
    c_.local_rank = local_rank == nullptr ? 0 : Number(local_rank);
    c_.world_size = Number(world_size, {}, 1);
  }

  void Alone() {
    c_.local_rank = Number("LOCAL_RANK", 0);
    c_.node_rank = Number("NODE_RANK", Number("GROUP_RANK", 0));
    if (Has("MASTER_PORT")) c_.main_port = Port("MASTER_PORT", {});
  }

  void Elastic() {
    Ranks("RANK", "LOCAL_RANK", "WORLD_SIZE");
    c_.node_rank = Number("GROUP_RANK", 0);
    c_.main_port = Port("MASTER_PORT", kDefaultMainPort);
    c_.spans_hosts = Number("LOCAL_WORLD_SIZE", c_.world_size) < c_.world_size;
  }

  void Kubeflow() {
    Ranks("RANK", nullptr, "WORLD_SIZE");
    c_.node_rank = c_.rank;
    c_.main_address = Text("MASTER_ADDR");
    c_.main_port = Port("MASTER_PORT", {});
    c_.spans_hosts = c_.world_size > 1;
  }

  void OpenMpi() {
    Ranks("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE");
    const int local_size = Number("OMPI_COMM_WORLD_LOCAL_SIZE", c_.world_size, 1);
    // Open MPI does not tell a host's index. This is it if hosts are filled in turn, and evenly.
    c_.node_rank = c_.rank / local_size;
    c_.spans_hosts = local_size < c_.world_size;
    if (c_.spans_hosts && !Has("MASTER_ADDR")) {
      status_.Update(
          Invalid("this mpirun job spans hosts, and mpirun does not say where rank 0 is. ",
                  "Add -x MASTER_ADDR=HOST."));
    }
    uint32_t hash = 0;
    for (const char letter : Text("PMIX_NAMESPACE", Text("OMPI_MCA_ess_base_jobid", ""))) {
      hash = hash * 31 + static_cast<uint8_t>(letter);
    }
    c_.main_port = Port("MASTER_PORT", 20000 + static_cast<int>(hash % 10000));
  }

  void Slurm() {
    Ranks("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS");
    c_.node_rank = Number("SLURM_NODEID");
    // The first host of "r[1-2]n[03,07],other" takes the first number of each bracket.
    const std::string nodes = Text("SLURM_NODELIST", c_.main_address);
    c_.main_address.clear();
    size_t i = nodes.find_first_not_of(' ');
    for (; i < nodes.size() && nodes[i] != ',' && nodes[i] != ' '; ++i) {
      if (nodes[i] != '[') {
        c_.main_address += nodes[i];
        continue;
      }
      const size_t close = std::min(nodes.find(']', i), nodes.size() - 1);
      const size_t end = std::min(nodes.find_first_of(",-]", i), nodes.size());
      c_.main_address += nodes.substr(i + 1, end - i - 1);
      c_.spans_hosts |= end < close;
      i = close;
    }
    c_.spans_hosts |= i < nodes.size() || c_.node_rank > 0 || Number("SLURM_NNODES", 1) > 1;
    const bool derived = !Has("MASTER_PORT") && Has("SLURM_JOB_ID");
    c_.main_port =
        derived ? 15000 + JobNumber("SLURM_JOB_ID", 4) : Port("MASTER_PORT", kDefaultMainPort);
    Has("SLURM_STEP_ID");  // Without it, srun has not started the peers.
  }

  void Lsf() {
    Ranks("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_SIZE");
    c_.main_port = Has("MASTER_PORT") ? Port("MASTER_PORT", {}) : 10000 + JobNumber("LSB_JOBID", 3);
    const std::string path = Text("LSB_DJOB_RANKFILE");
    absl::StatusOr<std::string> text = ReadFile(path);
    if (text.ok()) text = At(path, DecodeText(*text));
    status_.Update(At("LSB_DJOB_RANKFILE", text.status()));
    if (!status_.ok()) return;
    // The first line is the host that launched the job.
    const std::vector<std::string_view> lines = absl::StrSplit(*text, '\n', absl::SkipWhitespace());
    std::vector<std::string_view> hosts;
    std::set<std::string_view> seen;
    for (size_t i = 1; i < lines.size(); ++i) {
      const std::string_view host = absl::StripAsciiWhitespace(lines[i]);
      if (seen.insert(host).second) hosts.push_back(host);
    }
    const auto own = std::ranges::find(hosts, hostname_);
    if (own == hosts.end()) {
      return status_.Update(Invalid(path, ": this host, ", hostname_, ", is not among those after ",
                                    "its first line. Start the program with jsrun."));
    }
    c_.node_rank = static_cast<int>(own - hosts.begin());
    c_.main_address = hosts.front();
    c_.spans_hosts = hosts.size() > 1;
  }

  absl::StatusOr<Cluster> Finish() {
    c_.main_address = Text("MASTER_ADDR", c_.main_address);
    // torchrun's own agent listens on the main port.
    if (c_.main_port || Has("TESSERA_PORT")) {
      c_.rendezvous_port = Port("TESSERA_PORT", c_.main_port.value_or(0) % 65535 + 1);
    }
    c_.token = Text("TESSERA_TOKEN", "");
    if (!c_.token.empty()) c_.evidence["TESSERA_TOKEN"] = "(set)";
    TESSERA_RETURN_IF_ERROR(status_);
    if (c_.rank < c_.world_size) return c_;
    return Invalid("the launcher ", c_.launcher, " gives rank ", c_.rank, " in a world of ",
                   c_.world_size, ". Check for variables left over from another job.");
  }

  const Environment& environment_;
  const std::string& hostname_;
  Cluster c_;
  absl::Status status_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<Cluster> DetectCluster(const Environment& environment, const std::string& hostname,
                                      std::string_view launcher) {
  return internal::Detector(environment, hostname).Run(launcher);
}

absl::StatusOr<Cluster> DetectCluster(std::string_view launcher) {
  char hostname[256] = "";
  gethostname(hostname, sizeof(hostname) - 1);
  return DetectCluster(internal::ProcessEnvironment(), hostname, launcher);
}

}  // namespace tessera
