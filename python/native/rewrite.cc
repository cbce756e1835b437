#include "native/rewrite.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "native/arrays.h"
#include "native/loaded_model.h"
#include "octavo/rewrite.h"

namespace octavo::python {
namespace {

nb::tuple NameTuple(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(ToText(name));
  return nb::tuple(list);
}

// Tuples in the order of the fields of octavo.rewrite's classes.
nb::tuple ListingTuples(const LoadedModel& source) {
  const GraphListing listing = ListGraph(source.model());
  nb::list nodes;
  for (const NodeInfo& node : listing.nodes) {
    nodes.append(nb::make_tuple(ToText(node.name), ToText(node.op), NameTuple(node.inputs)));
  }
  nb::list quantizers;
  for (const QuantizerInfo& info : listing.quantizers) {
    quantizers.append(nb::make_tuple(ToText(info.name), ToText(info.input), ToText(info.min),
                                     ToText(info.max), NameTuple(info.readers), info.bits,
                                     info.narrow));
  }
  return nb::make_tuple(nodes, quantizers, NameTuple(listing.variables));
}

LoadedModel EvaluationModel(const LoadedModel& source, const RewriteOptions& options,
                            const nb::dict& arrays) {
  Variables variables;
  for (const auto& [name, value] : arrays) {
    nb::object array = nb::borrow(value);
    variables.emplace(nb::cast<std::string>(name), Tensor(ViewArray(array)));
  }
  return {RewriteForEvaluation(source.model(), options, variables), source.options()};
}

}  // namespace

void BindRewrite(nb::module_& module) {
  nb::enum_<RangeWiring>(module, "RangeWiring")
      .value("fresh", RangeWiring::kFresh)
      .value("stored", RangeWiring::kStored);
  nb::class_<RewriteOptions>(module, "RewriteOptions")
      .def(nb::init<>())
      .def_rw("weight_bits", &RewriteOptions::weight_bits)
      .def_rw("activation_bits", &RewriteOptions::activation_bits)
      .def_rw("symmetric", &RewriteOptions::symmetric)
      .def_rw("narrow_weights", &RewriteOptions::narrow_weights)
      .def_rw("scope", &RewriteOptions::scope)
      .def_rw("wiring", &RewriteOptions::wiring)
      .def_rw("average_weight_ranges", &RewriteOptions::average_weight_ranges)
      .def_rw("ema_decay", &RewriteOptions::ema_decay)
      .def_rw("batch_norm_decay", &RewriteOptions::batch_norm_decay)
      .def_rw("quant_delay", &RewriteOptions::quant_delay)
      .def_rw("freeze_bn_delay", &RewriteOptions::freeze_bn_delay);
  module.def("rewrite_for_training", [](const LoadedModel& source, const RewriteOptions& options) {
    return LoadedModel(RewriteForTraining(source.model(), options), source.options());
  });
  module.def("rewrite_for_evaluation", EvaluationModel);
  module.def("list_graph", ListingTuples);
}

}  // namespace octavo::python
