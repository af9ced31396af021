#include "tessera/base/text_file.h"

#include <iconv.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "tessera/base/status.h"

namespace tessera::internal {
namespace {

// Returns null unless `bytes` are UTF-16. Without a byte order mark, UTF-16 is recognized by the
// zero byte in its first character, which is assumed to be ASCII.
const char* Utf16Encoding(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

absl::StatusOr<std::string> ToUtf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1)) {
    return Invalid("this system cannot convert ", encoding, ". Save the file as UTF-8.");
  }
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) {
    return Invalid("the text is not valid ", encoding, " at byte ", bytes.size() - in_left,
                   ". Save the file as UTF-8.");
  }
  text.resize(text.size() - out_left);
  return text;
}

absl::Status CannotReadPath(const std::string& path) {
  const int cause = errno;
  return At(path, CannotRead(absl::ErrnoToStatusCode(cause), cause, "a readable file"));
}

}  // namespace

absl::Status CannotRead(absl::StatusCode code, int cause, std::string_view wanted) {
  const std::string what = "it cannot be read: " + std::generic_category().message(cause);
  if (cause == EMFILE || cause == ENFILE)
    return Exhausted(what, ". Close some, or raise ulimit -n.");
  return Error(code, what, ". Give the path of ", wanted, ".");
}

absl::Status CheckSize(std::string_view bytes, size_t most) {
  if (bytes.size() <= most) return absl::OkStatus();
  return Invalid("it is larger than the limit of ", most >> 20,
                 " MiB. Check that this is the right file.");
}

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t most) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return CannotReadPath(path);
  std::string bytes;
  char chunk[4096];
  while (const size_t count = std::fread(chunk, 1, sizeof(chunk), file.get())) {
    bytes.append(chunk, count);
    TESSERA_RETURN_IF_ERROR(At(path, CheckSize(bytes, most)));
  }
  if (std::ferror(file.get())) return CannotReadPath(path);
  return bytes;
}

absl::StatusOr<std::string> DecodeText(std::string_view bytes) {
  std::string text(bytes);
  if (const char* encoding = Utf16Encoding(bytes)) {
    TESSERA_ASSIGN_OR_RETURN(text, ToUtf8(text, encoding));
  }
  if (text.find('\0') != std::string::npos) {
    return Invalid("this is binary data, not text. Save the file as UTF-8.");
  }
  return absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}});
}

std::string UserPath(const std::string& path) {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder == nullptr || path.starts_with('/')) return path;
  return absl::StrCat(folder, "/", path);
}

}  // namespace tessera::internal
