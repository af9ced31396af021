#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace tessera {

struct LoaderOptions {
  // For each replica.
  int64_t batch_size = 1;
  bool shuffle = false;
  // Leaves out the rows at the end that do not give every replica a whole batch.
  bool drop_last = false;
  // Turn this off if each process of a job holds its own rows.
  bool shard = true;
  // How many batches a background thread fetches ahead. With 0, Next fetches each batch itself.
  int prefetch = 2;
};

// Selects one rank's part of one epoch. With the same seed and epoch, the nth batches of all ranks
// together equal the nth batch of a single reader whose batch size is `world_size` times as large.
struct PassOptions {
  int rank = 0;
  int world_size = 1;
  uint64_t seed = 0;
  int64_t epoch = 0;
  int64_t first_batch = 0;
};

}  // namespace tessera
#pragma GCC visibility pop
