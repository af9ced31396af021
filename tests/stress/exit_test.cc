#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/process.h"

namespace tessera {
namespace {

class WorkInFlight : public HardwareTest {
 protected:
  // Queued products, a copy behind them, and ops that await a member who never comes.
  std::vector<Tensor> Start() {
    SplitEvenly(2, MiB(256));
    const DeviceScope on(*context_, Name(0));
    const Tensor identity = OneHot(Range(0, 512), 512);
    Tensor x = Fill({512, 512}, 3);
    for (int i = 0; i < (kSanitized ? 4 : 30); ++i) x = MatMul(x, identity, {.transpose_b = true});
    const Tensor waiting = AllReduce(x, {.group_size = 2}) + 1;
    waiting.OnReady([](const absl::Status&) {});
    x.OnReady([](const absl::Status&) {});
    return {x.To(Name(1)), waiting};
  }

  static void Repeat(std::function<Tensor()> op) {
    std::thread([op = std::move(op)] {
      while (true) op().Wait().IgnoreError();
    }).detach();
  }

  [[noreturn]] void Exit(std::string_view how) {
    alarm(60);
    static std::unique_ptr<Context> destroyed_at_exit;
    static const std::vector<Tensor> tensors = Start();
    if (how == "static context") destroyed_at_exit = std::move(context_);
    if (how == "busy threads") {
      Repeat([x = tensors[0]] { return MatMul(x, x, {.transpose_b = true}); });
      Repeat([x = tensors[0], other = Name(0)] { return Sum(Softmax(x.To(other))); });
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    std::exit(42);
  }
};
TESSERA_ON_ALL_DEVICES(WorkInFlight);

TEST_P(WorkInFlight, DoesNotDisturbExit) {
  if (const char* how = std::getenv("EXIT_WITH")) Exit(how);
  for (const std::string how : {"live context", "static context", "busy threads"}) {
    const Outcome outcome = StartThisTest({"EXIT_WITH=" + how}).Wait();
    EXPECT_EQ(outcome.exit_status, 42) << how;
    EXPECT_EQ(outcome.err, "") << how;
  }
}

TEST_P(WorkInFlight, EndsWithItsContextAndItsTensorsLiveOn) {
  std::vector<Tensor> tensors = Start();
  std::thread reader([waiting = tensors[1]] { EXPECT_FAILS(waiting, kCancelled, "Context"); });
  context_ = nullptr;
  reader.join();
  EXPECT_EQ(Values(tensors[0]), Doubles(512 * 512, 3));
  std::thread([last = std::move(tensors)] {}).join();
}

}  // namespace
}  // namespace tessera
