// Estimates a slice's busy time by periodically querying whether its streams have pending work.
#pragma once

#include <mutex>

#include "tessera/embed/stand_in/driver.h"

namespace tessera::stand_in {

class RunAccount;

// Implements StandInControls::is_busy.
bool IsSliceBusy(const void* slice_id, CUstream own_stream);
// Starts a thread that samples all streams of the process.
void StartRecordingBusyTime(RunAccount& account);

// No stream is sampled while the returned lock is held. Take it to destroy streams and contexts.
std::unique_lock<std::recursive_mutex> PauseSampling();
// Querying a stream that is being captured would invalidate the capture, so nothing is sampled
// while any capture is in progress.
void CountCaptures(int change);
bool IsAnyCapturing();

}  // namespace tessera::stand_in
