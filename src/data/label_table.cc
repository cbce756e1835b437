#include "data/label_table.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "data/text.h"

namespace octavo::data {
namespace {

namespace fs = std::filesystem;

using Rows = std::span<const TableRow>;

// Finds an image by its path, its file name or that name without the extension.
class FileIndex {
 public:
  explicit FileIndex(const std::vector<std::string>& files) {
    for (size_t index = 0; index < files.size(); ++index) {
      const fs::path file = Lowercase(files[index]);
      for (const fs::path& key : {file.filename(), file.stem(), file.parent_path() / file.stem()}) {
        const auto entry = loose_.emplace(key.string(), index).first;
        if (entry->second != index) entry->second.reset();
      }
      exact_.emplace(files[index], index);
    }
  }

  std::optional<size_t> Find(std::string_view cell) const {
    std::string path(cell);
    std::ranges::replace(path, '\\', '/');
    // The table's paths may start above the folder.
    for (size_t start = 0;; start = path.find('/', start) + 1) {
      if (const auto found = exact_.find(path.substr(start)); found != exact_.end()) {
        return found->second;
      }
      if (path.find('/', start) == std::string::npos) break;
    }
    for (const std::string& key : {path, fs::path(path).filename().string()}) {
      if (const auto found = loose_.find(Lowercase(key)); found != loose_.end())
        return found->second;
    }
    return std::nullopt;
  }

 private:
  std::unordered_map<std::string, size_t> exact_;
  // Nothing where several images answer to one key.
  std::unordered_map<std::string, std::optional<size_t>> loose_;
};

// The best come first: a number is surer than a name.
constexpr std::array<std::string_view, 14> kLabelHeadings = {
    "labelid", "labelindex", "classid",  "classindex", "categoryid", "label",     "labels",
    "class",   "target",     "category", "y",          "labelname",  "classname", "groundtruth"};

std::optional<size_t> FindLabelHeading(const TableRow& row) {
  for (const std::string_view heading : kLabelHeadings) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      std::string cell = Lowercase(row.cells[column]);
      std::erase_if(cell,
                    [](char letter) { return letter == '_' || letter == ' ' || letter == '-'; });
      if (cell == heading) return column;
    }
  }
  return std::nullopt;
}

// The columns that have text in most rows.
std::vector<size_t> FilledColumns(Rows rows) {
  std::vector<size_t> counts;
  for (const TableRow& row : rows) {
    counts.resize(std::max(counts.size(), row.cells.size()));
    for (size_t column = 0; column < row.cells.size(); ++column) {
      counts[column] += row.cells[column].empty() ? 0 : 1;
    }
  }
  std::vector<size_t> columns;
  for (size_t column = 0; column < counts.size(); ++column) {
    if (counts[column] * 2 > rows.size()) columns.push_back(column);
  }
  return columns;
}

// Drops the header and any title above it from `rows`, and returns the column that it calls labels.
std::optional<size_t> TakeHeader(Rows& rows) {
  constexpr size_t kMostTitleRows = 10;
  const std::vector<size_t> filled = FilledColumns(rows);
  for (size_t index = 0; index < std::min(rows.size(), kMostTitleRows); ++index) {
    // A title is a single cell, above a wider table.
    const std::vector<std::string>& cells = rows[index].cells;
    const bool is_title = filled.size() > 1 &&
                          std::ssize(cells) - std::ranges::count(cells, "") == 1 &&
                          !cells[0].empty();
    const std::optional<size_t> column = is_title ? std::nullopt : FindLabelHeading(rows[index]);
    if (!column) continue;
    // A class may be called "y" or "target" too, and then comes back further down.
    const std::string_view heading = rows[index].cell(*column);
    const Rows below = rows.subspan(index + 1);
    if (std::ranges::any_of(below, [&](const TableRow& row) {
          return row.cell(*column) == heading && row.cells != rows[index].cells;
        })) {
      continue;
    }
    rows = below;
    return column;
  }
  return std::nullopt;
}

// The column that names the most images, if any names one.
std::optional<size_t> FindFileColumn(Rows rows, const std::vector<size_t>& columns,
                                     const FileIndex& files) {
  std::optional<size_t> best;
  size_t most = 0;
  for (const size_t column : columns) {
    std::unordered_set<size_t> named;
    for (const TableRow& row : rows) {
      if (const auto file = files.Find(row.cell(column))) named.insert(*file);
    }
    if (named.size() > most) {
      best = column;
      most = named.size();
    }
  }
  return best;
}

size_t OnlyColumn(const std::vector<size_t>& columns) {
  if (columns.empty()) Fail("the file holds no labels");
  if (columns.size() > 1) Fail("several columns could be the labels; head the right one \"label\"");
  return columns[0];
}

void AddLabel(const TableRow& row, size_t column, const ClassIndex& names, Labels& labels) {
  InContext([&] { return Format("line {}", row.line); },
            [&] { labels.Add(row.cell(column), names); });
}

Labels LabelsByFile(Rows rows, size_t file_column, size_t label_column, const ImageFolder& folder,
                    const FileIndex& files, const ClassIndex& names) {
  std::vector<const TableRow*> row_of_file(folder.files.size());
  for (const TableRow& row : rows) {
    const std::optional<size_t> file = files.Find(row.cell(file_column));
    if (!file) continue;
    const TableRow* earlier = std::exchange(row_of_file[*file], &row);
    if (earlier != nullptr && earlier->cell(label_column) != row.cell(label_column)) {
      Fail("lines {} and {} give image {} different labels", earlier->line, row.line,
           Quoted(folder.files[*file]));
    }
  }
  Labels labels;
  for (size_t file = 0; file < row_of_file.size(); ++file) {
    if (row_of_file[file] == nullptr) {
      Fail("{} of the {} images have no row, such as {}", std::ranges::count(row_of_file, nullptr),
           row_of_file.size(), Quoted(folder.files[file]));
    }
    AddLabel(*row_of_file[file], label_column, names, labels);
  }
  return labels;
}

Labels LabelsInOrder(Rows rows, size_t column, std::optional<int64_t> samples,
                     const ClassIndex& names) {
  // Rows too many at the top, which hold no label, are a title or an unfamiliar header.
  while (rows.size() > 1 && std::ssize(rows) > samples.value_or(0) &&
         !Labels().TryAdd(rows[0].cell(column), names) &&
         (samples || Labels().TryAdd(rows.back().cell(column), names))) {
    const std::string heading = Lowercase(rows[0].cell(column));
    if (heading == "id" || heading == "index") Fail("the table has row numbers, but no labels");
    rows = rows.subspan(1);
  }
  Labels labels;
  for (const TableRow& row : rows) AddLabel(row, column, names, labels);
  return labels;
}

}  // namespace

Labels ReadLabelTable(const fs::path& path, const SampleSource& samples, const ClassIndex& names) {
  const ImageFolder* folder = samples.folder();
  const std::vector<TableRow> table = ReadTable(path, folder != nullptr ? "\t;,| " : "\t;,|");
  Rows rows = table;
  const std::optional<size_t> headed = TakeHeader(rows);
  std::vector<size_t> columns = FilledColumns(rows);
  if (headed) std::erase(columns, *headed);

  if (folder != nullptr && columns.size() > (headed ? 0 : 1)) {
    const FileIndex files(folder->files);
    const std::optional<size_t> file_column = FindFileColumn(rows, columns, files);
    if (!file_column) Fail("no column names the images, such as {}", Quoted(folder->files[0]));
    std::erase(columns, *file_column);
    return LabelsByFile(rows, *file_column, headed ? *headed : OnlyColumn(columns), *folder, files,
                        names);
  }
  return LabelsInOrder(rows, headed ? *headed : OnlyColumn(columns), samples.size(), names);
}

}  // namespace octavo::data
