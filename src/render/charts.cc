#include "render/charts.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/function_ref.h"
#include "render/findings.h"
#include "render/wording.h"

namespace octavo::summary {
namespace {

// In pixels.
constexpr double kPlotHeight = 150;
constexpr double kPlotTop = 8;
constexpr double kLabelHeight = 20;
constexpr int kMostTicks = 5;
constexpr size_t kMostLayerLabels = 10;
// Beyond these, an SQNR is drawn at the chart's edge.
constexpr Interval kDrawnSqnr{-20, 100};

// A vertical axis that includes zero, with round steps.
class Axis {
 public:
  explicit Axis(Interval values) {
    const double lowest = std::min(values.lowest, 0.0);
    const double highest = std::max(values.highest, lowest + 1e-6);
    const double rough = (highest - lowest) / kMostTicks;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= rough) step_ = factor * power;
    }
    first_ = static_cast<int>(std::floor(lowest / step_));
    last_ = static_cast<int>(std::ceil(highest / step_));
  }

  double Y(double value) const {
    return kPlotTop + kPlotHeight * (last_ - value / step_) / (last_ - first_);
  }

  std::string Grid(std::string_view unit) const {
    std::string svg;
    for (int tick = first_; tick <= last_; ++tick) {
      svg += Format(R"(<line x2="100%" y1="{0:.1f}" y2="{0:.1f}"/>)"
                    R"(<text class="tick" x="-6" y="{0:.1f}" dy="4">{1:g}{2}</text>)",
                    Y(tick * step_), tick * step_, unit);
    }
    return svg;
  }

 private:
  double step_ = 1;
  int first_ = 0;
  int last_ = 1;
};

struct Column {
  size_t layer;
  // In percent.
  double left;
  double width;

  double centre() const { return left + width / 2; }
};

std::string ColumnChart(const report::Findings& findings, std::string_view label, const Axis& axis,
                        std::string_view unit, FunctionRef<std::string(const Column&)> marks) {
  const std::vector<LayerComparison>& layers = findings.comparison.layers;
  const double height = kPlotTop + kPlotHeight + kLabelHeight;
  const size_t labelled = (layers.size() + kMostLayerLabels - 1) / kMostLayerLabels;
  std::string svg = Format(R"(<svg class="chart" height="{}" role="img" aria-label="{}">{})",
                           height, label, axis.Grid(unit));
  for (size_t index = 0; index < layers.size(); ++index) {
    const LayerComparison& layer = layers[index];
    const Column column{index, 100.0 * index / layers.size(), 100.0 / layers.size()};
    svg += Format(R"(<a href="#layer-{0}"><title>#{0} {1})"
                  "\n{2}: output {3}, own {4}, {5}</title>"
                  R"(<rect class="hover" x="{6:.3f}%" width="{7:.3f}%" height="100%"/>{8}</a>)",
                  index + 1, HtmlText(report::ShortName(layer.name)), layer.op, OutputSqnr(layer),
                  Decibels(layer.own_sqnr_db), Duration(layer.seconds), column.left, column.width,
                  marks(column));
    if (index % labelled != 0) continue;
    svg += Format(R"(<text x="{:.3f}%" y="{}">{}</text>)", column.centre(), height - 4, index + 1);
  }
  return svg + "</svg>\n";
}

std::string BarChart(const report::Findings& findings, std::string_view label,
                     std::string_view unit, std::string_view style,
                     const std::vector<double>& values) {
  const Axis axis({0, std::ranges::max(values)});
  return ColumnChart(findings, label, axis, unit, [&](const Column& column) {
    const double top = axis.Y(values[column.layer]);
    return Format(R"(<rect class="{}" x="{:.3f}%" width="{:.3f}%" y="{:.1f}" height="{:.1f}"/>)",
                  style, column.left + 0.15 * column.width, 0.7 * column.width, top,
                  axis.Y(0) - top);
  });
}

}  // namespace

std::string HtmlText(std::string_view text) {
  // This spells out what cannot be shown. Its backslashes before quotes and backslashes are
  // dropped.
  const std::string shown = Escaped(text);
  std::string html;
  for (size_t index = 0; index < shown.size(); ++index) {
    if (shown[index] == '\\' && (shown[index + 1] == '\\' || shown[index + 1] == '"')) ++index;
    const char letter = shown[index];
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += is_markup ? Format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

std::string HarmChart(const report::Findings& findings) {
  std::vector<double> shares = findings.harm;
  for (double& share : shares) share *= 100;
  return BarChart(findings, "Each layer's share of the output noise", "%", "harm", shares);
}

std::string TimeChart(const report::Findings& findings) {
  std::vector<double> times;
  for (const LayerComparison& layer : findings.comparison.layers) times.push_back(layer.seconds);
  const bool slow = std::ranges::max(times) >= 1e-3;
  for (double& time : times) time *= slow ? 1e3 : 1e6;
  return BarChart(findings, "Each layer's time", slow ? " ms" : " us", "plain", times);
}

std::string SqnrChart(const report::Findings& findings) {
  const std::vector<LayerComparison>& layers = findings.comparison.layers;
  // A float layer's SQNR would squeeze all others to the bottom.
  const auto is_drawn = [](const LayerComparison& layer) {
    return layer.own_sqnr_db < kDrawnSqnr.highest;
  };
  const auto drawn = [](double sqnr_db) {
    return std::clamp(sqnr_db, kDrawnSqnr.lowest, kDrawnSqnr.highest);
  };
  Interval all{0, 10};
  for (const LayerComparison& layer : layers) {
    if (!is_drawn(layer)) continue;
    const auto [lower, higher] = std::minmax(layer.own_sqnr_db, layer.output_sqnr_db);
    all = {std::min(all.lowest, drawn(lower)), std::max(all.highest, drawn(higher))};
  }
  const Axis axis(all);
  return ColumnChart(findings, "Each layer's SQNR", axis, " dB", [&](const Column& column) {
    const LayerComparison& layer = layers[column.layer];
    if (!is_drawn(layer)) return std::string();
    return Format(R"(<line class="stem" x1="{0:.3f}%" x2="{0:.3f}%" y1="{1:.1f}" y2="{2:.1f}"/>)"
                  R"(<circle class="own" cx="{0:.3f}%" cy="{1:.1f}" r="{3:.1f}"/>)"
                  R"(<circle class="harm" cx="{0:.3f}%" cy="{2:.1f}" r="{3:.1f}"/>)",
                  column.centre(), axis.Y(drawn(layer.own_sqnr_db)),
                  axis.Y(drawn(layer.output_sqnr_db)), std::clamp(column.width, 2.5, 4.0));
  });
}

std::string HistogramChart(const LayerComparison& layer) {
  if (layer.histogram.empty()) return "";
  const Interval range = layer.range.value_or(layer.values);
  const Interval shown{std::min(range.lowest, layer.values.lowest),
                       std::max(range.highest, layer.values.highest)};
  const auto x = [&](double value) {
    return shown.highest > shown.lowest
               ? 100 * (value - shown.lowest) / (shown.highest - shown.lowest)
               : 0;
  };
  const double bin = (layer.values.highest - layer.values.lowest) / layer.histogram.size();
  const double tallest = std::log1p(std::ranges::max(layer.histogram));
  std::string kept;
  std::string clipped;
  for (size_t index = 0; index < layer.histogram.size(); ++index) {
    if (layer.histogram[index] == 0) continue;
    const double start = layer.values.lowest + index * bin;
    const bool outside = start + bin / 2 < range.lowest || start + bin / 2 > range.highest;
    // A little wider than its bin, so that no gap shows between two bars.
    const double width = std::max(x(start + bin) - x(start) + 0.1, 0.5);
    (outside ? clipped : kept) +=
        Format("M{:.2f} 100v-{:.0f}h{:.2f}V100z", std::min(x(start), 100 - width),
               94 * std::log1p(layer.histogram[index]) / tallest, width);
  }
  const std::string band = Format(R"(<rect class="range" x="{:.2f}" width="{:.2f}" height="100"/>)",
                                  x(range.lowest), x(range.highest) - x(range.lowest));
  return Format(
      R"(<svg class="values" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" )"
      R"(aria-label="Histogram of the values">{}<path class="plain" d="{}"/>)"
      R"(<path class="harm" d="{}"/></svg><p class="ends"><span>{:.3g}</span><span>{}</span>)"
      R"(<span>{:.3g}</span></p>)",
      layer.range ? band : "", kept, clipped, shown.lowest,
      layer.range ? Format("range {:.3g} to {:.3g}", range.lowest, range.highest) : "not quantized",
      shown.highest);
}

}  // namespace octavo::summary
