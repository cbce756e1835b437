#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/elementwise/logic.h"
#include "ops/layers/batch_matmul.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

// An ellipsis stands for the last few of these.
constexpr std::string_view kUnnamedLabels = "01234567";
constexpr std::string_view kEllipsis = "...";

// A tensor with a label for each axis.
struct Term {
  ValueId id = kAbsent;
  std::string labels;
};

bool HasLabel(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

// Those of `labels` that are among `others`, or that are not.
std::string Filtered(std::string labels, std::string_view others, bool among) {
  std::erase_if(labels, [&](char label) { return HasLabel(others, label) != among; });
  return labels;
}

std::string ParseLabels(std::string text, size_t unnamed_axes) {
  if (const size_t at = text.find(kEllipsis); at != std::string::npos) {
    text.replace(at, kEllipsis.size(),
                 kUnnamedLabels.substr(kUnnamedLabels.size() -
                                       std::min(unnamed_axes, kUnnamedLabels.size())));
  }
  if (text.size() > Shape::kMaxRank ||
      !std::ranges::all_of(text, [](unsigned char label) { return std::isalnum(label) != 0; })) {
    Fail("attribute \"equation\" is malformed");
  }
  return text;
}

std::vector<int64_t> AxesOfLabels(const Term& term, std::string_view labels) {
  std::vector<int64_t> axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

// Of the axes that share a label, only the diagonal is left.
Term Diagonal(Importer& node, Term term) {
  for (int axis = static_cast<int>(term.labels.size()) - 1; axis > 0; --axis) {
    const auto first = static_cast<int>(term.labels.find(term.labels[axis]));
    if (first == axis) continue;
    const auto positions = [&](int along) {
      return WithTrailingAxes(node, PositionsAlong(node, term.id, along),
                              node.RankOf(term.id) - 1 - along);
    };
    const ValueId rows = positions(first);
    const ValueId columns = positions(axis);
    const ValueId kept =
        Choose(node, ops::kEqual, rows, columns, term.id, ScalarLike(node, term.id, 0));
    term.id = node.Step(ops::kSum, ops::Reduction{}, {kept, node.Axes({axis})});
    term.labels.erase(axis, 1);
  }
  return term;
}

// Sums over the axes that are not `kept`.
Term Summed(Importer& node, const Term& term, std::string_view kept) {
  const std::vector<int64_t> axes = AxesOfLabels(term, Filtered(term.labels, kept, false));
  if (axes.empty()) return term;
  const ValueId sum =
      node.Step(ops::kSum, ops::Reduction{}, {term.id, node.Axes({axes.begin(), axes.end()})});
  return {sum, Filtered(term.labels, kept, true)};
}

ValueId Arranged(Importer& node, const Term& term, std::string_view labels) {
  const std::vector<int64_t> order = AxesOfLabels(term, labels);
  return node.Transposed(term.id, {order.begin(), order.end()});
}

// With the axes of `rows` as one, and those of `columns` as one.
ValueId AsMatrices(Importer& node, const Term& term, const std::string& batch,
                   const std::string& rows, const std::string& columns) {
  const ValueId arranged = Arranged(node, term, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return arranged;
  const auto sizes = [&](const std::string& labels) {
    return SizesOf(node, term.id, AxesOfLabels(term, labels));
  };
  return Reshaped(node, arranged,
                  Join(node, {sizes(batch), ProductOf(node, sizes(rows), true),
                              ProductOf(node, sizes(columns), true)}));
}

Term Contracted(Importer& node, Term left, Term right, const std::string& kept) {
  left = Summed(node, left, kept + right.labels);
  right = Summed(node, right, kept + left.labels);
  const std::string shared = Filtered(left.labels, right.labels, true);
  const std::string batch = Filtered(shared, kept, true);
  const std::string depth = Filtered(shared, kept, false);
  const std::string rows = Filtered(left.labels, shared, false);
  const std::string columns = Filtered(right.labels, shared, false);
  ValueId product = node.Step(
      ops::kBatchMatMul, ops::BatchMatMul{},
      {AsMatrices(node, left, batch, rows, depth), AsMatrices(node, right, batch, depth, columns)});
  if (rows.size() != 1 || columns.size() != 1) {
    product = Reshaped(node, product,
                       Join(node, {SizesOf(node, product, Count(0, std::ssize(batch))),
                                   SizesOf(node, left.id, AxesOfLabels(left, rows)),
                                   SizesOf(node, right.id, AxesOfLabels(right, columns))}));
  }
  return {product, batch + rows + columns};
}

void MapEinsum(Importer& node) {
  std::string equation(node.attributes().Text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  // Each product looks at the labels of all later terms.
  if (constexpr size_t kMostInputs = 64; node.inputs().size() > kMostInputs)
    Refuse(Format("more than {} inputs", kMostInputs));

  std::vector<Term> terms;
  std::string all;
  for (size_t index = 0, start = 0; start <= operands.size(); ++index) {
    const std::string text = operands.substr(start, operands.find(',', start) - start);
    start += text.size() + 1;
    if (text.find(kEllipsis) == std::string::npos) node.InputOfRank(index, std::ssize(text));
    const auto rank = static_cast<size_t>(node.RankOf(node.Input(index)));
    terms.push_back({node.Input(index), ParseLabels(text, rank + kEllipsis.size() - text.size())});
    if (terms.back().labels.size() != rank)
      Fail("attribute \"equation\" does not fit the {} axes of input {}", rank, index);
    all += terms.back().labels;
    terms.back() = Diagonal(node, terms.back());
  }
  // By default the result has the unnamed axes, and then those that are named once, in order.
  std::string result = Filtered(std::string(kUnnamedLabels), all, true);
  if (arrow == std::string::npos) {
    std::ranges::sort(all);
    for (const char label : Filtered(all, kUnnamedLabels, false)) {
      if (std::ranges::count(all, label) == 1) result += label;
    }
  } else {
    result = ParseLabels(equation.substr(arrow + 2), result.size());
  }
  const auto repeats = [&](char label) { return std::ranges::count(result, label) > 1; };
  if (terms.size() != node.inputs().size() || Filtered(result, all, true) != result ||
      std::ranges::any_of(result, repeats)) {
    Fail("attribute \"equation\" does not fit the inputs");
  }
  Term total = terms.size() == 1 ? Summed(node, terms[0], result) : terms[0];
  for (size_t index = 1; index < terms.size(); ++index) {
    std::string needed = result;
    for (size_t later = index + 1; later < terms.size(); ++later) needed += terms[later].labels;
    total = Contracted(node, total, terms[index], needed);
  }
  node.Finish(Arranged(node, total, result));
}

}  // namespace

std::span<const Mapping> EinsumMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({{"Einsum", MapEinsum}});
  return kMappings;
}

}  // namespace octavo::onnx
