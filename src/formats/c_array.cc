#include "formats/c_array.h"

#include <strings.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace octavo {
namespace {

constexpr std::string_view kFirstLine = "/* Written by Octavo. Changes will be overwritten. */\n";

std::filesystem::path HeaderOf(std::filesystem::path path) { return path.replace_extension(".h"); }

// The stem's ASCII letters and digits. Nothing else of a path or of the model reaches the code.
std::string IdentifierOf(const std::filesystem::path& path) {
  std::string name;
  for (const char letter : path.stem().string()) {
    const bool digit = letter >= '0' && letter <= '9';
    if (digit && name.empty()) name = "model_";
    if (digit || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.empty()) name = "model";
  return name.back() == '_' ? name : name + '_';
}

std::string Declarations(const std::string& name, size_t bytes) {
  return Format(
      "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n"
      "extern const unsigned char {0}data[{1}];\n"
      "extern const unsigned int {0}data_size;\n"
      "#ifdef __cplusplus\n}}\n#endif\n",
      name, bytes);
}

std::string HeaderText(const std::string& name, size_t bytes, uint64_t arena_bytes) {
  std::string text = Format("{}#pragma once\n\n", kFirstLine);
  if (arena_bytes > 0) text += Format("enum {{ {}arena_bytes = {} }};\n\n", name, arena_bytes);
  return text + Declarations(name, bytes);
}

std::string SourceText(const std::string& name, std::span<const std::byte> file) {
  constexpr size_t kBytesInLine = 24;
  std::string text = Format(
      "{0}#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n"
      "#ifdef __cplusplus\nextern \"C\" {{\nextern const unsigned int {1}data_size;\n"
      "alignas(16) extern const unsigned char {1}data[{2}];\n}}\n#endif\n\n"
      "const unsigned int {1}data_size = {2};\n"
      "alignas(16) const unsigned char {1}data[{2}] = {{",
      kFirstLine, name, file.size());
  for (size_t index = 0; index < file.size(); ++index) {
    if (index % kBytesInLine == 0) text += '\n';
    text += std::to_string(std::to_integer<int>(file[index]));
    text += ',';
  }
  return text + "\n};\n";
}

}  // namespace

bool IsCArray(const std::filesystem::path& path) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{".c", ".cc", ".cpp"},
      [&](const char* extension) { return strcasecmp(path.extension().c_str(), extension) == 0; });
}

void RequireReplaceableHeader(const std::filesystem::path& path) {
  const std::filesystem::path header = HeaderOf(path);
  InContext("its header " + header.string(), [&] {
    RequireReplaceable(header);
    if (std::error_code absent; !std::filesystem::exists(header, absent)) return;
    const SharedBytes old = ReadFile(header);
    // Without the end of the line, which a checkout may have changed.
    if (!std::string_view(reinterpret_cast<const char*>(old.data()), old.size())
             .starts_with(kFirstLine.substr(0, kFirstLine.size() - 1))) {
      Fail("this file exists, and Octavo did not write it; choose another name");
    }
  });
}

void WriteCArray(const std::filesystem::path& path, std::span<const std::byte> file,
                 uint64_t arena_bytes) {
  RequireReplaceableHeader(path);
  const std::string name = IdentifierOf(path);
  const std::string header = HeaderText(name, file.size(), arena_bytes);
  const std::string source = SourceText(name, file);
  // Both are on the disk before either takes its place.
  ReplaceFile(HeaderOf(path), [&](const std::filesystem::path& temporary) {
    WriteFile(temporary, std::as_bytes(std::span(header)));
    WriteFile(path, std::as_bytes(std::span(source)));
  });
}

}  // namespace octavo
