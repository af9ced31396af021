// ConfigProto's binary and text forms.
#include "absl/strings/match.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/text_format.h"
#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/config/proto/reader.h"
#include "tessera/config/proto/tf_config.pb.h"
#include "tessera/config/tf_config.h"

namespace tessera {
namespace {

using internal::proto::tf::ConfigProto;

TfConfig FromProto(const ConfigProto& in) {
  const auto& gpu = in.gpu_options();
  TfConfig tf = {.device_count = {in.device_count().begin(), in.device_count().end()},
                 .intra_op_parallelism_threads = in.intra_op_parallelism_threads(),
                 .inter_op_parallelism_threads = in.inter_op_parallelism_threads(),
                 .allow_soft_placement = in.allow_soft_placement(),
                 .log_device_placement = in.log_device_placement(),
                 .per_process_gpu_memory_fraction = gpu.per_process_gpu_memory_fraction(),
                 .allow_growth = gpu.allow_growth(),
                 .visible_device_list = gpu.visible_device_list(),
                 .num_virtual_devices_per_gpu = gpu.experimental().num_virtual_devices_per_gpu()};
  for (const auto& split : gpu.experimental().virtual_devices()) {
    tf.virtual_devices.push_back({{split.memory_limit_mb().begin(), split.memory_limit_mb().end()},
                                  {split.priority().begin(), split.priority().end()},
                                  {split.device_ordinal().begin(), split.device_ordinal().end()}});
  }
  return tf;
}

ConfigProto ToProto(const TfConfig& tf) {
  ConfigProto out;
  out.mutable_device_count()->insert(tf.device_count.begin(), tf.device_count.end());
  out.set_intra_op_parallelism_threads(tf.intra_op_parallelism_threads);
  out.set_inter_op_parallelism_threads(tf.inter_op_parallelism_threads);
  out.set_allow_soft_placement(tf.allow_soft_placement);
  out.set_log_device_placement(tf.log_device_placement);
  auto& gpu = *out.mutable_gpu_options();
  gpu.set_per_process_gpu_memory_fraction(tf.per_process_gpu_memory_fraction);
  gpu.set_allow_growth(tf.allow_growth);
  gpu.set_visible_device_list(tf.visible_device_list);
  if (tf.num_virtual_devices_per_gpu != 0) {
    gpu.mutable_experimental()->set_num_virtual_devices_per_gpu(tf.num_virtual_devices_per_gpu);
  }
  for (const TfConfig::VirtualDevices& in : tf.virtual_devices) {
    auto& split = *gpu.mutable_experimental()->add_virtual_devices();
    split.mutable_memory_limit_mb()->Assign(in.memory_limit_mb.begin(), in.memory_limit_mb.end());
    split.mutable_priority()->Assign(in.priority.begin(), in.priority.end());
    split.mutable_device_ordinal()->Assign(in.device_ordinal.begin(), in.device_ordinal.end());
  }
  return out;
}

}  // namespace

absl::StatusOr<TfConfig> TfConfig::Parse(std::string_view bytes, Format format,
                                         std::string_view source) {
  // The binary form has a lower size limit, because it encodes many more messages per byte.
  TESSERA_RETURN_IF_ERROR(internal::At(
      source,
      internal::CheckSize(bytes, format == Format::kText ? internal::kMaxFileBytes : MiB(1))));
  const internal::ForkGuard guard;  // Protobuf builds its descriptors on first use, under locks.
  ConfigProto message;
  if (format == Format::kText) {
    TESSERA_ASSIGN_OR_RETURN(const std::string text,
                             internal::At(source, internal::DecodeText(bytes)));
    internal::Places places(source);
    TESSERA_RETURN_IF_ERROR(internal::ReadTextProto(text, message, places));
  } else if (!message.ParseFromString(bytes)) {
    return internal::Invalid(source, ": not a binary ConfigProto; it may be cut short. Write it ",
                             "again with SerializeToString(), or name it *.pbtxt if it is text.");
  }
  return FromProto(message);
}

TfConfig::Format TfConfig::FormatOf(std::string_view path) {
  const bool binary =
      absl::EndsWithIgnoreCase(path, ".pb") || absl::EndsWithIgnoreCase(path, ".binpb");
  return binary ? Format::kBinary : Format::kText;
}

absl::StatusOr<TfConfig> TfConfig::Load(const std::string& path) {
  TESSERA_ASSIGN_OR_RETURN(const std::string bytes, internal::ReadFile(path));
  return Parse(bytes, FormatOf(path), path);
}

std::string TfConfig::Serialize(Format format) const {
  const ConfigProto message = ToProto(*this);
  std::string bytes;
  if (format == Format::kText) {
    google::protobuf::TextFormat::PrintToString(message, &bytes);
  } else {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&stream);
  }
  return bytes;
}

}  // namespace tessera
