// Bare UCC on the work of processes.cc, between this process and a child.
#include <sys/socket.h>
#include <ucc/api/ucc.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "../timing.h"

int rank;
int peer;

void Check(ucc_status_t status) {
  if (status < UCC_OK) std::_Exit(1);
}

ucc_status_t AllGather(void* own, void* all, size_t size, void*, void** request) {
  std::memcpy(static_cast<char*>(all) + rank * size, own, size);
  send(peer, own, size, 0);
  recv(peer, static_cast<char*>(all) + (1 - rank) * size, size, MSG_WAITALL);
  *request = all;
  return UCC_OK;
}

int main() {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  rank = fork() == 0;
  peer = ends[rank];
  const auto done = [](void*) { return UCC_OK; };
  const ucc_oob_coll_t oob = {AllGather, done, done, nullptr, 2, static_cast<uint32_t>(rank)};
  ucc_lib_config_h library_config;
  ucc_lib_h library;
  const ucc_lib_params_t library_params = {.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE};
  Check(ucc_lib_config_read(nullptr, nullptr, &library_config));
  Check(ucc_init(&library_params, library_config, &library));
  ucc_context_config_h config;
  ucc_context_h context;
  const ucc_context_params_t params = {.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = oob};
  Check(ucc_context_config_read(library, nullptr, &config));
  Check(ucc_context_create(library, &params, config, &context));
  ucc_team_params_t team_params = {};
  team_params.mask =
      UCC_TEAM_PARAM_FIELD_OOB | UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE;
  team_params.oob = oob, team_params.ep = rank,
  team_params.ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG;
  ucc_team_h team;
  Check(ucc_team_create_post(&context, 1, &team_params, &team));
  while (ucc_team_create_test(team) == UCC_INPROGRESS) ucc_context_progress(context);

  std::vector<float> in(16 << 20, 1);
  std::vector<float> out(in.size());
  const auto reduce = [&] {
    ucc_coll_args_t args = {};
    args.coll_type = UCC_COLL_TYPE_ALLREDUCE;
    args.op = UCC_OP_SUM;
    args.src.info = {in.data(), in.size(), UCC_DT_FLOAT32, UCC_MEMORY_TYPE_HOST};
    args.dst.info = {out.data(), out.size(), UCC_DT_FLOAT32, UCC_MEMORY_TYPE_HOST};
    ucc_coll_req_h request;
    Check(ucc_collective_init(&args, &request, team));
    Check(ucc_collective_post(request));
    while (ucc_collective_test(request) > UCC_OK) ucc_context_progress(context);
    Check(ucc_collective_test(request));
    Check(ucc_collective_finalize(request));
  };
  timing::Race({{"ucc/processes 67108864", reduce}}, 3, [] {});
  std::_Exit(0);
}
