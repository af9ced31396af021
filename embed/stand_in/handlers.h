// The functions that a program gets in place of the driver's.
#pragma once

#include <array>

#include "tessera/embed/stand_in/driver.h"

// `function` must have the type of the driver's function `name`.
#define TESSERA_HANDLE(table, handling, name, ...)   \
  (table)[static_cast<size_t>(EntryPoint::name)] = { \
      Handling::handling, reinterpret_cast<void*>(decltype(&::name){__VA_ARGS__})}
// For a function template whose argument is the entry point.
#define TESSERA_HANDLE_AS(table, handling, name, function) \
  TESSERA_HANDLE(table, handling, name, function<EntryPoint::name>)
#define TESSERA_HANDLE_WITH_PTSZ(table, handling, name, function) \
  TESSERA_HANDLE_AS(table, handling, name, function);             \
  TESSERA_HANDLE_AS(table, handling, name##_ptsz, function)

namespace tessera::stand_in {

enum class Handling {
  kNone,      // The program gets the driver's own function.
  kCharges,   // Allocates or frees memory, which is counted.
  kConfines,  // Queues work, which is kept on the slice's SMs.
  kReports,   // Reports the slice's figures instead of the card's.
  kTracks,    // Creates or destroys an object that other handlers must know about.
  kRefuses,   // Obsolete, and fails inside a slice.
};

struct Handler {
  Handling handling = Handling::kNone;
  void* function = nullptr;
};

using HandlerTable = std::array<Handler, kEntryPointCount>;

const HandlerTable& Handlers();
// The function that an exported symbol jumps to: its handler or the driver's own. Loads the driver.
void* TargetOf(EntryPoint entry);

// AddRoutingHandlers covers every function that takes a stream. Call it first, because the others
// override some of its handlers.
void AddRoutingHandlers(HandlerTable& table);
void AddStreamHandlers(HandlerTable& table);
void AddContextHandlers(HandlerTable& table);
void AddDeviceHandlers(HandlerTable& table);
void AddAllocationHandlers(HandlerTable& table);
void AddPoolHandlers(HandlerTable& table);
void AddVirtualMemoryHandlers(HandlerTable& table);
void AddGraphHandlers(HandlerTable& table);
void AddGraphNodeHandlers(HandlerTable& table);

}  // namespace tessera::stand_in
