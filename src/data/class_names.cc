#include "data/class_names.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "data/text.h"

namespace octavo::data {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Letters and digits alone, since folders and spreadsheets change the rest.
std::string Key(std::string_view name) {
  std::string key = Lowercase(name);
  std::erase_if(key, [](unsigned char code) { return code < 128 && std::isalnum(code) == 0; });
  return key.empty() ? std::string(name) : key;
}

// By number, if each line after any heading is like "3 cat" or "3: cat" with a number of its own.
std::map<int64_t, std::string> NumberedNames(const std::vector<std::string>& lines) {
  std::map<int64_t, std::string> names;
  for (const std::string& line : lines) {
    const size_t gap = std::min(line.find_first_not_of(kDigits), line.size());
    const size_t start = line.find_first_not_of(" \t,;:", gap);
    const std::optional<int64_t> number = ParseWholeNumber(line.substr(0, gap));
    if (number && start > gap && start != std::string::npos) {
      if (!names.emplace(*number, line.substr(start)).second) return {};
    } else if (!names.empty()) {
      return {};
    }
  }
  return names.size() * 2 > lines.size() ? names : std::map<int64_t, std::string>();
}

// The names of a table that ends in a row for each number from 0 up, in `column`, with one name
// beside it. The rows above those are its title and header. Empty for any other file.
std::vector<std::string> NamesInTable(const std::vector<TableRow>& table, size_t column) {
  std::map<int64_t, std::string> numbered;
  for (size_t index = table.size(); index-- > 0;) {
    std::vector<std::string> cells = table[index].cells;
    std::erase(cells, "");
    const auto number = cells.size() == 2 ? ParseWholeNumber(cells[column]) : std::nullopt;
    if (!number) break;
    if (!numbered.emplace(*number, cells[1 - column]).second) return {};
  }
  std::vector<std::string> names;
  for (const auto& [number, name] : numbered) {
    if (number != std::ssize(names)) return {};
    names.push_back(name);
  }
  return names;
}

std::vector<std::string> FitToClasses(std::vector<std::string> names, int64_t classes) {
  const std::map<int64_t, std::string> numbered = NumberedNames(names);
  const int64_t last = numbered.empty() ? classes : numbered.rbegin()->first;
  if (last == std::ssize(numbered) - 1 || last < classes) {
    const bool has_gaps = last >= std::ssize(numbered);
    names.assign(has_gaps ? classes : last + 1, "");
    for (const auto& entry : numbered) names[entry.first] = entry.second;
  }

  if (std::ssize(names) == kImageNetClasses && classes == kImageNetClasses + 1) {
    names.insert(names.begin(), "background");
  }
  if (std::ssize(names) == classes + 1 && Key(names[0]) == "background") names.erase(names.begin());
  if (std::ssize(names) != classes) {
    Fail(
        "the file has {} name(s), but the model has {} classes; it needs one line for each class, "
        "background included, and no others",
        names.size(), classes);
  }
  return names;
}

}  // namespace

std::vector<std::string> ReadClassNames(const std::filesystem::path& path, int64_t classes) {
  const std::vector<TableRow> table = ReadTable(path, "\t;,");
  for (const size_t column : {0, 1}) {
    std::vector<std::string> names = NamesInTable(table, column);
    if (std::ssize(names) == classes) return names;
  }
  std::vector<std::string> lines = ReadLines(path);
  std::erase(lines, "");
  return FitToClasses(std::move(lines), classes);
}

ClassIndex::ClassIndex(const std::vector<std::string>& names) {
  for (int64_t index = 0; index < std::ssize(names); ++index) {
    const auto add = [index](Table& table, std::string_view name) {
      std::vector<int64_t>& classes = table[Key(name)];
      if (classes.empty() || classes.back() != index) classes.push_back(index);
    };
    std::string_view rest = names[index];
    if (rest.empty()) continue;
    add(by_name_, rest);

    constexpr size_t kWordNetLength = 9;
    if (rest.starts_with('n') && rest.find_first_not_of(kDigits, 1) == kWordNetLength) {
      add(by_synonym_, rest.substr(0, kWordNetLength));
      rest.remove_prefix(kWordNetLength);
      add(by_synonym_, rest);
    }
    while (!rest.empty()) {
      const std::string_view synonym = rest.substr(0, rest.find(','));
      add(by_synonym_, synonym);
      rest.remove_prefix(std::min(synonym.size() + 1, rest.size()));
    }
  }
}

std::optional<int64_t> ClassIndex::Find(std::string_view name) const {
  for (const Table* table : {&by_name_, &by_synonym_}) {
    const auto found = table->find(Key(name));
    if (found == table->end()) continue;
    const std::vector<int64_t>& classes = found->second;
    if (classes.size() > 1) {
      Fail("{} names both class {} and class {}; use numbers", Quoted(name), classes[0],
           classes[1]);
    }
    return classes[0];
  }
  return std::nullopt;
}

}  // namespace octavo::data
