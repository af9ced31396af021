#include <dlpack/dlpack.h>

#include <future>
#include <thread>

#include "tessera/tests/support/device_test.h"
#include "tessera/tests/support/probes.h"

namespace tessera {
namespace {

using Guests = HardwareTest;
TESSERA_ON_ALL_DEVICES(Guests);

TEST_P(Guests, AnAllocatorChargesItsSliceAlone) {
  SplitEvenly(2);
  std::optional<Allocator> allocator = Allocator::Create(*context_, Name(0)).value();
  void* memory = allocator->Allocate(MiB(40)).value();
  EXPECT_EQ(Stat(0, "allocated_bytes.all.current"), MiB(40));
  EXPECT_FAILS(Occupy(0, MiB(40)), kResourceExhausted, "40 MiB from a guest");
  EXPECT_FAILS(allocator->Allocate(SIZE_MAX), kResourceExhausted, "out of memory");
  EXPECT_OK(Occupy(1, MiB(64)));
  EXPECT_OK(allocator->Free(memory));
  EXPECT_FAILS(allocator->Free(memory), kInvalidArgument, "freed already");
  EXPECT_OK(allocator->Allocate(MiB(64), nullptr));
  allocator.reset();
  EXPECT_EQ(Stat(0, "allocated_bytes.all.current"), 0);
}

TEST_P(Guests, AMemoryResourceServesContainersOnTheHost) {
  SplitEvenly(1);
  const auto resource = Allocator::Create(*context_, Name(0))->AsMemoryResource();
  if (on_card()) {
    EXPECT_FAILS(resource, kInvalidArgument, "cannot address");
    return;
  }
  {
    std::pmr::vector<char> bytes(MiB(1), 'x', resource->get());
    EXPECT_EQ(Stat(0, "allocated_bytes.all.current"), MiB(1));
    EXPECT_THROW(bytes.reserve(MiB(65)), std::bad_alloc);
    void* wide = (*resource)->allocate(10, 8192);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(wide) % 8192, 0);
    (*resource)->deallocate(wide, 10, 8192);
  }
  EXPECT_EQ(Stat(0, "allocated_bytes.all.current"), 0);
}

TEST_P(Guests, DlpackSharesMemoryBothWaysAndNothingOverwritesIt) {
  SplitEvenly(2);
  for (const DType type : EveryDType()) {
    Tensor source = Cast(Reshape(On(0, {1, 0, 1, 1, 0, 0}), {2, 3}), type);
    DLManagedTensorVersioned* out = ToDlpack(source).value();
    EXPECT_EQ(out->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    EXPECT_EQ(out->dl_tensor.device.device_type, on_card() ? kDLCUDA : kDLCPU);
    EXPECT_EQ(out->dl_tensor.strides[0], 3);
    if (type == DType::kFloat32) {
      EXPECT_OK(std::move(source) + 1);
    }
    // The second row, as a producer without strides would give it.
    out->dl_tensor.byte_offset = out->dl_tensor.dtype.bits / 8 * size_t{3};
    out->dl_tensor.shape[0] = 1;
    out->dl_tensor.strides = nullptr;
    Tensor back = FromDlpack(*context_, Name(1), out).value();
    EXPECT_EQ(back.dtype(), type);
    EXPECT_EQ(Values(back.To(Name(0))), (Doubles{1, 0, 0}));
    EXPECT_EQ(Stat(1, "allocated_bytes.all.current"), 0);
    DLManagedTensorVersioned* again = ToDlpack(back).value();
    EXPECT_EQ(again->dl_tensor.data,
              static_cast<char*>(out->dl_tensor.data) + out->dl_tensor.byte_offset);
    again->deleter(again);
  }
}

TEST_P(Guests, DlpackThatDoesNotFitStaysTheCallers) {
  const Tensor source = Reshape(On(0, {1, 2, 3, 4}), {2, 2});
  DLManagedTensorVersioned* good = ToDlpack(source).value();
  const auto import = [&](const std::function<void(DLManagedTensorVersioned&)>& spoil) {
    DLManagedTensorVersioned copy = *good;
    copy.deleter = [](DLManagedTensorVersioned*) { ADD_FAILURE() << "it was deleted"; };
    spoil(copy);
    return FromDlpack(*context_, Name(0), &copy).status();
  };
  int64_t transposed[] = {1, 2};
  EXPECT_FAILS(import([&](auto& t) { t.dl_tensor.strides = transposed; }), kInvalidArgument,
               "contiguous");
  EXPECT_FAILS(import([](auto& t) { t.version.major = 2; }), kInvalidArgument, "version 1");
  EXPECT_FAILS(import([](auto& t) { t.dl_tensor.dtype.code = kDLComplex; }), kInvalidArgument,
               "dtype");
  EXPECT_FAILS(import([](auto& t) { t.dl_tensor.device = {kDLCUDA, 7}; }), kInvalidArgument,
               "CUDA device 7");
  EXPECT_FAILS(import([](auto& t) { t.dl_tensor.byte_offset = 1; }), kInvalidArgument, "aligned");
  EXPECT_FAILS(import([](auto& t) { t.dl_tensor.ndim = -1; }), kInvalidArgument, "rank");
  DLManagedTensorVersioned unowned = *good;
  unowned.deleter = nullptr;
  EXPECT_EQ(Values(FromDlpack(*context_, Name(0), &unowned).value()), (Doubles{1, 2, 3, 4}));
  good->deleter(good);
}

using GuestsOnGpus = HardwareTest;
TESSERA_ON_GPUS(GuestsOnGpus);

TEST_P(GuestsOnGpus, AWrappedBufferGoesBackOnlyAfterItsLastReader) {
  SplitEvenly(2);
  const Tensor owner = On(0, {1.F, 2.F});
  DLManagedTensorVersioned* out = ToDlpack(owner).value();
  std::promise<void> released;
  std::future<void> release = released.get_future();
  Tensor wrapped = WrapBuffer(*context_, Name(0), out->dl_tensor.data, DType::kFloat32, {2}, [&] {
                     released.set_value();
                   }).value();
  out->deleter(out);
  Gate gate(On(1, 0));
  const Tensor copy = wrapped.To(Name(1));
  wrapped = {};
  EXPECT_EQ(release.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  gate.Open();
  release.wait();
  EXPECT_EQ(Values(copy), (Doubles{1, 2}));
}

TEST_P(GuestsOnGpus, ALargeUploadDoesNotWaitForTheSlice) {
  const std::vector<float> values(MiB(5), 3);
  ASSERT_OK(On(0, values));
  Gate gate(On(0, 0));
  const Tensor uploaded = On(0, values);
  EXPECT_TRUE(gate.IsShut());
  gate.Open();
  EXPECT_EQ(Values(Min(uploaded)), Doubles{3});
}

using GuestsOnCards = HardwareTest;
TESSERA_ON_CARDS(GuestsOnCards);

TEST_P(GuestsOnCards, AnExtraStreamRunsBesideTheSlicesOwnOnItsSms) {
  SplitInto({{.memory_limit = MiB(64), .sm_count = 16}, {.memory_limit = MiB(64)}});
  const Tensor x = On(0, 0);
  const std::set<int> own = MarkedSms(MarkSms(x));
  const StreamLoan extra = context_->LendExtraStream(Name(0)).value();
  EXPECT_NE(extra.cuda_stream, context_->LendStream(Name(0))->cuda_stream);
  EXPECT_EQ(SmsOfStream(extra.cuda_stream, x), own);
}

TEST_P(GuestsOnCards, MemoryAndTensorsKeepTheirOrderAcrossStreams) {
  SplitEvenly(2);
  // The second slice stands in for another library.
  const StreamLoan guest = context_->LendStream(Name(1)).value();
  const Allocator allocator = Allocator::Create(*context_, Name(0)).value();
  const Tensor x[] = {On(0, 0), On(1, 0)};
  ASSERT_OK(x[0] + 1);
  const auto expect_held = [&](int gated, const std::function<void()>& cross) {
    ASSERT_OK(context_->Sync());
    const Gate gate(x[gated]);
    cross();
    const Tensor next = x[1 - gated] + 1;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_FALSE(next.IsReady());
  };
  void* memory = nullptr;
  DLManagedTensorVersioned* out = nullptr;
  Tensor wrapped;
  expect_held(0, [&] { memory = allocator.Allocate(4, guest.cuda_stream).value(); });
  expect_held(1, [&] {
    wrapped =
        WrapBuffer(*context_, Name(0), memory, DType::kInt32, {}, {}, guest.cuda_stream).value();
  });
  EXPECT_OK(allocator.Free(memory, guest.cuda_stream));
  expect_held(0, [&] { out = ToDlpack(x[0], {guest.cuda_stream}).value(); });
  expect_held(1, [&] { out->deleter(out); });
}

}  // namespace
}  // namespace tessera
