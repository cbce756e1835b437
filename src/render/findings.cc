#include "render/findings.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "quantize/verdict.h"
#include "render/wording.h"

namespace octavo::summary {
namespace {

std::string RankedLayers(const report::Findings& findings) {
  if (findings.ranking.empty()) return "";
  const Comparison& comparison = findings.comparison;
  Table table = {{"#", "harm", "output SQNR", comparison.agreement ? "agreement" : "", "own SQNR",
                  "clipped", "time", "types", "operator", "name"}};
  for (const size_t index : findings.ranking) {
    const LayerComparison& layer = comparison.layers[index];
    table.push_back(
        {std::to_string(index + 1), Format("{:.1f}%", 100 * findings.harm[index]),
         OutputSqnr(layer), layer.output_agreement ? Percent(*layer.output_agreement) : "",
         Decibels(layer.own_sqnr_db), layer.range ? Percent(layer.clipped) : "",
         Duration(layer.seconds), Types(layer), layer.op, Escaped(report::ShortName(layer.name))});
  }
  const std::string title =
      Format("With only one layer quantized, on {}{}", Counted(comparison.layer_samples, "sample"),
             comparison.layer_samples < comparison.samples ? " (--layer-samples takes more)" : "");
  const std::string& worst = comparison.layers[findings.ranking[0]].name;
  const std::string note = EstimatesNote(comparison);
  return Section(title, table, ">>>>>>><<<") + "\n" + (note.empty() ? "" : note + "\n") +
         MostHarmful(findings, Quoted(report::ShortName(worst))) + "\n";
}

std::string UnmatchedLayers(const std::vector<UnmatchedLayer>& layers) {
  constexpr size_t kMostListed = 10;
  Table table;
  for (const UnmatchedLayer& layer : layers) {
    if (table.size() == kMostListed) break;
    table.push_back({layer.in_float_model ? "float" : "quantized", Escaped(layer.op),
                     Escaped(report::ShortName(layer.name))});
  }
  if (layers.size() > table.size()) {
    table.push_back({Format("and {} more", layers.size() - table.size())});
  }
  return Section("Not matched in the other model, and so measured with the next layer", table,
                 "<<<");
}

}  // namespace

std::string Costs(uint64_t float_bytes, uint64_t quantized_bytes, const Comparison& comparison) {
  const double shrinkage = static_cast<double>(float_bytes) / quantized_bytes;
  const double speedup = comparison.float_seconds / comparison.quantized_seconds;
  return Render({{"", "float", "quantized"},
                 {"size", FormatBytes(float_bytes), FormatBytes(quantized_bytes),
                  Factor(shrinkage, "smaller", "larger")},
                 {"time", Duration(comparison.float_seconds),
                  Duration(comparison.quantized_seconds), Factor(speedup, "faster", "slower")}},
                "<>><", kIndent);
}

std::string Closeness(const std::string& title, const Comparison& comparison) {
  Table table;
  if (comparison.agreement) table.push_back({"top-1 agreement", Percent(*comparison.agreement)});
  if (const auto& found = comparison.detections) {
    table.push_back({"detections kept",
                     Percent(static_cast<double>(found->kept) / found->float_count),
                     KeptDetections(*found)});
  }
  for (const OutputComparison& output : comparison.outputs) {
    table.push_back({"SQNR", Decibels(output.sqnr_db), Escaped(output.name)});
    for (const GroupComparison& part : output.groups) {
      table.push_back(
          {"", Decibels(part.sqnr_db), quantize::DescribeOutputPart(output.name, part.group)});
    }
  }
  return Section(title, table, "<><");
}

std::string_view PrecisionName(Precision precision) {
  constexpr std::array kNames = {"int4", "int8", "int16", "float"};
  return kNames[static_cast<size_t>(precision)];
}

std::string KeptDetections(const Detections& detections) {
  return Format("{} of {}, with {} added (score {}, suppression {}, overlap {})", detections.kept,
                detections.float_count, detections.quantized_count - detections.kept,
                Detections::kLowestScore, Detections::kSuppressingOverlap,
                Detections::kKeptOverlap);
}

std::string OutputSqnr(const LayerComparison& layer) {
  return (layer.estimated ? "~" : "") + Decibels(layer.output_sqnr_db);
}

std::string EstimatesNote(const Comparison& comparison) {
  if (std::ranges::none_of(comparison.layers, &LayerComparison::estimated)) return "";
  return "A layer with ~ is among the less harmful, and its harm is estimated from gradients.";
}

std::string Types(const LayerComparison& layer) {
  const std::string activations(ToString(layer.activations));
  const bool alike = layer.weights.empty() || layer.weights == activations;
  return alike ? activations : layer.weights + "/" + activations;
}

std::string MostHarmful(const report::Findings& findings, const std::string& name) {
  const size_t index = findings.ranking[0];
  if (findings.harm[index] == 0) return "No layer changes the output.";
  return Format("The most harmful layer is #{}, {} ({}), with {:.0f}% of the noise.", index + 1,
                name, findings.comparison.layers[index].op, 100 * findings.harm[index]);
}

std::string ToText(const report::Findings& findings) {
  const Comparison& comparison = findings.comparison;
  std::string text =
      Format("Compared {} with the float model {}.\n\n", findings.quantized.path,
             findings.original.path) +
      Costs(findings.original.bytes, findings.quantized.bytes, comparison) +
      Closeness("The whole model, on " + Counted(comparison.samples, "sample"), comparison) +
      RankedLayers(findings) + UnmatchedLayers(comparison.unmatched);
  if (!findings.suggestions.empty()) text += "\nWhat to try next\n";
  for (const report::Suggestion& suggestion : findings.suggestions) {
    text += Format("{0}{1}\n{0}{0}{2}\n", kIndent, suggestion.reason, suggestion.command);
  }
  return text;
}

}  // namespace octavo::summary
