#include "render/page.h"

#include <algorithm>
#include <span>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "quantize/verdict.h"
#include "render/charts.h"
#include "render/findings.h"
#include "render/page_style.h"
#include "render/wording.h"

namespace octavo::summary {
namespace {

using report::Findings;

// The histograms of this many layers come before the advice.
constexpr size_t kFeaturedLayers = 4;
// With more layers, each chart takes the page's whole width.
constexpr size_t kMostNarrowColumns = 40;

// The parts of all these are HTML already.
std::string Note(const std::string& html) { return Format(R"(<p class="note">{}</p>)", html); }

std::string Card(const std::string& html, std::string_view style = "") {
  return Format("<div class=\"card {}\">{}</div>\n", style, html);
}

std::string Cards(const std::string& cards, std::string_view style = "") {
  return cards.empty() ? "" : Format("<div class=\"grid {}\">\n{}</div>\n", style, cards);
}

std::string Chapter(std::string_view title, const std::string& note, const std::string& html) {
  return html.empty() ? "" : Format("<h2>{}</h2>{}\n{}", title, Note(note), html);
}

std::string ScrollingTable(const std::string& rows) {
  return Cards(Card("<table>\n" + rows + "</table>", "scroll"));
}

std::string NameHtml(const std::string& name) {
  return Format(R"(<code title="{}">{}</code>)", HtmlText(name), HtmlText(report::ShortName(name)));
}

std::string FileHtml(const report::ModelFile& file, std::string_view fallback) {
  return file.path.empty() ? std::string(fallback)
                           : HtmlText(std::filesystem::path(file.path).filename().string());
}

std::string Figures(const Findings& findings) {
  const Comparison& comparison = findings.comparison;
  const auto figure = [](std::string_view label, const std::string& value,
                         const std::string& note) {
    return Card(Format("{}<b>{}</b>{}", label, value, Note(note)));
  };
  const uint64_t before = findings.original.bytes;
  const uint64_t after = findings.quantized.bytes;
  std::string cards;
  if (comparison.agreement) {
    cards += figure("Top-1 agreement", Percent(*comparison.agreement), "with the float model");
  }
  if (const auto& found = comparison.detections) {
    cards +=
        figure("Detections kept", Percent(static_cast<double>(found->kept) / found->float_count),
               KeptDetections(*found));
  }
  for (const OutputComparison& output : comparison.outputs) {
    cards += figure("SQNR", Decibels(output.sqnr_db), NameHtml(output.name));
    for (const GroupComparison& part : output.groups) {
      cards += figure("SQNR", Decibels(part.sqnr_db),
                      HtmlText(quantize::DescribeOutputPart(output.name, part.group)));
    }
  }
  cards += figure("Size", Factor(static_cast<double>(before) / after, "smaller", "larger"),
                  FormatBytes(before) + " &rarr; " + FormatBytes(after));
  cards += figure(
      "Speed", Factor(comparison.float_seconds / comparison.quantized_seconds, "faster", "slower"),
      Duration(comparison.float_seconds) + " &rarr; " + Duration(comparison.quantized_seconds));
  return Cards(cards, "figures");
}

std::string Verdicts(const Findings& findings) {
  std::string cards;
  if (!findings.ranking.empty()) {
    const std::string& name = findings.comparison.layers[findings.ranking[0]].name;
    cards += Card(MostHarmful(findings, NameHtml(name)), "verdict");
  }
  for (const std::string& warning : findings.comparison.warnings) {
    cards += Card("Warning: " + HtmlText(warning), "verdict");
  }
  return Cards(cards);
}

std::string Charts(const Findings& findings) {
  const auto chart = [](std::string_view title, const std::string& note, const std::string& svg) {
    return Card(Format("<h3>{}</h3>{}{}", title, Note(note), svg));
  };
  return Cards(chart("Harm", "Share of the output's noise, by layer", HarmChart(findings)) +
                   chart("SQNR",
                         R"(<span class="harm">&#9679;</span> At the model's output &ensp;)"
                         R"(<span class="own">&#9675;</span> At the layer's own)",
                         SqnrChart(findings)) +
                   chart("Time", "Of the quantized layer, run alone", TimeChart(findings)),
               findings.harm.size() > kMostNarrowColumns ? "" : "charts");
}

std::string SuggestionCards(const Findings& findings) {
  std::string cards;
  for (const report::Suggestion& suggestion : findings.suggestions) {
    cards += Card(Format("<p>{}</p><pre>{}</pre>", HtmlText(suggestion.reason),
                         HtmlText(suggestion.command)));
  }
  return Cards(cards);
}

std::string LayerTable(const Findings& findings) {
  const bool classifies = findings.comparison.agreement.has_value();
  std::string rows = Format(
      R"(<tr><th>#<th class="name">Layer<th>Harm<th>Output SQNR{}<th>Own SQNR<th>Clipped<th>Time)",
      classifies ? "<th>Agreement" : "");
  for (const size_t index : findings.ranking) {
    const LayerComparison& layer = findings.comparison.layers[index];
    rows += Format(
        "\n"
        R"(<tr><td><a href="#layer-{0}">{0}</a><td class="name">{1}{2}<td>{3:.1f}%)"
        R"(<span class="share" style="--share:{3:.1f}%"></span><td>{4}{5}<td>{6}<td>{7}<td>{8})",
        index + 1, NameHtml(layer.name),
        Note(Format("{}, {}, matched by {}", layer.op, Types(layer), layer.matched_by)),
        100 * findings.harm[index], OutputSqnr(layer),
        classifies ? "<td>" + (layer.output_agreement ? Percent(*layer.output_agreement) : "") : "",
        Decibels(layer.own_sqnr_db), layer.range ? Percent(layer.clipped) : "",
        Duration(layer.seconds));
  }
  return ScrollingTable(rows);
}

std::string HistogramCards(const Findings& findings, std::span<const size_t> layers) {
  std::string cards;
  for (const size_t index : layers) {
    const LayerComparison& layer = findings.comparison.layers[index];
    const std::string facts =
        Format("{:.1f}% of the noise{}{}{}", 100 * findings.harm[index],
               layer.shows_operand ? "; its operand" : "",
               layer.clipped >= 1e-4 ? ", " + Percent(layer.clipped) + " clipped" : "",
               layer.rescaled ? ", channels rescaled" : "");
    cards +=
        Format("<div class=\"card\" id=\"layer-{0}\"><h3>#{0} {1}</h3><p>{2}</p>{3}{4}</div>\n",
               index + 1, layer.op, NameHtml(layer.name), Note(facts), HistogramChart(layer));
  }
  return Cards(cards, "layers");
}

std::string UnmatchedTable(const std::vector<UnmatchedLayer>& layers) {
  if (layers.empty()) return "";
  std::string rows =
      R"(<tr><th class="name">Layer<th class="word">Operator<th class="word">Only in)";
  for (const UnmatchedLayer& layer : layers) {
    rows += Format(R"(<tr><td class="name">{}<td class="word">{}<td class="word">the {} model)",
                   NameHtml(layer.name), HtmlText(layer.op),
                   layer.in_float_model ? "float" : "quantized");
  }
  return ScrollingTable(rows);
}

std::string PageBody(const Findings& findings) {
  const Comparison& comparison = findings.comparison;
  std::string advice = Chapter("What to try next", "", SuggestionCards(findings));
  if (comparison.layers.empty()) return advice;
  const std::span<const size_t> ranking = findings.ranking;
  const size_t featured = std::min(ranking.size(), kFeaturedLayers);
  return Chapter(
             "Where the accuracy went",
             Format("Each layer is quantized alone, with the rest of the model in float, on {}.",
                    Counted(comparison.layer_samples, "sample")),
             Charts(findings)) +
         Chapter(
             "The most harmful layers",
             R"(Their float results or operands, counted on a logarithmic scale. The chosen range is shaded, )"
             R"(and what it clips is <span class="harm">orange</span>.)",
             HistogramCards(findings, ranking.first(featured))) +
         advice +
         Chapter("All layers", "The most harmful first. " + EstimatesNote(comparison),
                 LayerTable(findings)) +
         Chapter("Values of the other layers", "",
                 HistogramCards(findings, ranking.subspan(featured)));
}

}  // namespace

void WritePage(const Findings& findings, const std::filesystem::path& path) {
  const std::string page = Format(
      R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0} - Octavo</title>
<style>{1}</style>
<h1>{0}</h1>
<p class="note">Compared by Octavo with {2}, on {3}.</p>
{4}{5}{6}{7}</html>
)",
      FileHtml(findings.quantized, "The quantized model"), kPageStyle,
      FileHtml(findings.original, "the float model"),
      Counted(findings.comparison.samples, "sample"), Figures(findings), Verdicts(findings),
      PageBody(findings),
      Chapter("Not matched", "Each is measured as part of the next layer that is matched.",
              UnmatchedTable(findings.comparison.unmatched)));
  InContext(path.string(), [&] { WriteFile(path, std::as_bytes(std::span(page))); });
}

}  // namespace octavo::summary
