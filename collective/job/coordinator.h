// The rendezvous server, which runs on rank 0. It matches every process's calls, relays the
// transports' addresses, and detects dead peers. Rank 0's own context connects to it like any other
// client.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "tessera/collective/collective.h"
#include "tessera/collective/job/connection.h"
#include "tessera/collective/network/route.h"

namespace tessera::internal {

class Coordinator {
 public:
  Coordinator(Socket listener, const Cluster& cluster, const JoinOptions& options);
  // Serves the other ranks until they have left too, or for `silence` at most.
  ~Coordinator();

  // Fails if the process ran out of file descriptors while accepting a rank, which may be rank 0
  // itself.
  absl::Status CheckAccepts() const;

 private:
  struct Client {
    Connection connection;
    Clock::time_point since;
    int rank = -1;
    std::map<std::string, int> device_counts{};
    bool has_left = false;
    bool dropped = false;
  };

  void Serve();
  void Poll();
  void Listen(Client& client);
  absl::Status Admit(Client& client, const wire::Hello& hello);
  void StartOrGiveUp();
  absl::Status DescribeMissingRanks() const;
  absl::Status Handle(Client& client, wire::Message& message, Verdicts& verdicts);
  void HandleLostProcess(Client& client, std::string_view how, Verdicts& verdicts);
  // Whether the ranks that remain have that many devices of a type.
  bool CanFill(int group_size, const std::string& device_type) const;
  void BreakChannel(int64_t channel, const absl::Status& cause);
  void SendVerdict(const Verdict& verdict);
  void Send(int rank, const wire::Message& message);

  const Socket listener_;
  const Cluster cluster_;
  const JoinOptions options_;
  AwakeClock clock_;
  const Clock::time_point join_deadline_ = clock_.Now() + options_.timeout;
  std::list<Client> clients_;
  std::map<int, Client*> ranks_;
  bool started_ = false;
  absl::Status first_loss_;
  Matcher matcher_;
  Clock::time_point next_expiry_ = Clock::time_point::max();
  std::map<std::vector<Location>, int64_t> channel_ids_;
  std::map<int64_t, std::set<int>> channels_;
  int64_t next_channel_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> is_out_of_descriptors_ = false;
  std::thread thread_;
};

}  // namespace tessera::internal
