#include "render/targets.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "base/format.h"
#include "formats/saving.h"
#include "render/wording.h"

namespace octavo::summary {
namespace {

// One row for each operator and reason, with the first layer as an example.
Table FindingRows(const TargetReport& report, TargetFinding::Kind kind) {
  std::vector<std::pair<const TargetFinding*, int64_t>> groups;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const TargetFinding& finding : report.findings) {
    if (finding.kind != kind) continue;
    const auto [place, is_new] = places.try_emplace({finding.op, finding.reason}, groups.size());
    if (is_new) groups.emplace_back(&finding, 0);
    ++groups[place->second].second;
  }
  Table rows;
  for (const auto& [first, count] : groups) {
    if (first->op.empty()) {
      rows.push_back({"", "the file", first->reason});
    } else {
      rows.push_back(
          {std::to_string(count), Escaped(first->op),
           Format("{} ({}{})", first->reason, count > 1 ? "such as " : "", Quoted(first->name))});
    }
  }
  return rows;
}

}  // namespace

std::string ToText(const TargetReport& report) {
  if (report.target == Target::kDefault) return "";
  const std::string_view target = ToString(report.target);
  std::string text;
  if (const auto& footprint = report.footprint) {
    const auto size = [](uint64_t bytes) {
      return Format("{} ({} bytes)", FormatBytes(bytes), bytes);
    };
    Table needs = {{"flash", size(footprint->flash_bytes)},
                   {"arena", size(footprint->arena_bytes)}};
    for (const std::string& method : footprint->operators)
      needs.push_back({needs.size() == 2 ? "register" : "", method + "()"});
    text += Section("On a microcontroller", needs, "<<");
  }
  constexpr std::array kTitles = {"Does not load", "Gives other results than Octavo",
                                  "Computes in float", "Runs on slow kernels", "Not checked"};
  for (size_t kind = 0; kind < kTitles.size(); ++kind) {
    text += Section(Format("{} with the {} target", kTitles[kind], target),
                    FindingRows(report, static_cast<TargetFinding::Kind>(kind)), "><<");
  }
  if (report.findings.empty())
    text += Format("\nNothing is refused or falls back with the {} target.\n", target);
  return text;
}

}  // namespace octavo::summary
