#include "formats/tflite/appended_zip.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace octavo::tflite {
namespace {

constexpr std::string_view kEndMagic = "PK\x05\x06";
constexpr std::string_view kEntryMagic = "PK\x01\x02";
constexpr size_t kEndSize = 22;
constexpr size_t kEntrySize = 46;

template <class T>
size_t Load(std::string_view bytes, size_t position) {
  T value = 0;
  std::memcpy(&value, bytes.data() + position, sizeof(T));
  return value;
}

struct Layout {
  // Where the archive starts in the bytes at hand, and where its own offsets say that it does.
  size_t start = 0;
  size_t claimed_start = 0;
  // The positions of the 32-bit offsets.
  std::vector<size_t> offsets;
};

std::optional<Layout> FindLayout(std::span<const std::byte> file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  // The end record is followed only by its comment.
  const size_t tail = bytes.size() - std::min(bytes.size(), kEndSize + UINT16_MAX);
  const size_t found = bytes.substr(tail).rfind(kEndMagic);
  if (found == std::string_view::npos) return std::nullopt;
  const size_t end = tail + found;
  if (bytes.size() - end < kEndSize ||
      bytes.size() - end != kEndSize + Load<uint16_t>(bytes, end + 20)) {
    return std::nullopt;
  }
  const size_t directory_size = Load<uint32_t>(bytes, end + 12);
  const size_t claimed_directory = Load<uint32_t>(bytes, end + 16);
  if (directory_size > end) return std::nullopt;
  const size_t directory = end - directory_size;

  Layout layout{.claimed_start = claimed_directory, .offsets = {end + 16}};
  for (size_t entry = directory; entry < end;) {
    if (end - entry < kEntrySize || !bytes.substr(entry).starts_with(kEntryMagic)) {
      return std::nullopt;
    }
    layout.offsets.push_back(entry + 42);
    layout.claimed_start = std::min(layout.claimed_start, Load<uint32_t>(bytes, entry + 42));
    // A name, an extra field and a comment follow.
    entry += kEntrySize + Load<uint16_t>(bytes, entry + 28) + Load<uint16_t>(bytes, entry + 30) +
             Load<uint16_t>(bytes, entry + 32);
  }
  const size_t members_size = claimed_directory - layout.claimed_start;
  if (members_size > directory) return std::nullopt;
  layout.start = directory - members_size;
  return layout;
}

}  // namespace

SharedBytes FindAppendedZip(const SharedBytes& file) {
  const std::optional<Layout> layout = FindLayout(file.span());
  return layout ? file.Slice(layout->start, file.size() - layout->start) : SharedBytes();
}

void AppendZip(const SharedBytes& zip, std::vector<std::byte>& file) {
  const std::optional<Layout> layout = FindLayout(zip.span());
  if (!layout) return;
  const size_t start = file.size();
  file.insert(file.end(), zip.span().begin(), zip.span().end());
  for (const size_t position : layout->offsets) {
    uint32_t offset = 0;
    std::memcpy(&offset, &file[start + position], sizeof(offset));
    offset += static_cast<uint32_t>(start - layout->claimed_start);
    std::memcpy(&file[start + position], &offset, sizeof(offset));
  }
}

}  // namespace octavo::tflite
