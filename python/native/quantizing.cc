#include "native/quantizing.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "native/arrays.h"
#include "octavo/calibration.h"

namespace octavo::python {
namespace {

nb::bytes CalibrationToBytes(const Calibration& calibration) {
  const std::vector<std::byte> bytes = calibration.ToBytes();
  return nb::bytes(bytes.data(), bytes.size());
}

Calibration CalibrationFromBytes(const nb::bytes& bytes) {
  return Calibration::FromBytes({static_cast<const std::byte*>(bytes.data()), bytes.size()});
}

}  // namespace

void BindQuantizing(nb::module_& module) {
  nb::enum_<Effort>(module, "Effort")
      .value("fast", Effort::kFast)
      .value("default", Effort::kDefault)
      .value("best", Effort::kBest);
  nb::enum_<Precision>(module, "Precision")
      .value("int4", Precision::kInt4)
      .value("int8", Precision::kInt8)
      .value("int16", Precision::kInt16)
      .value("float", Precision::kFloat);
  nb::class_<QuantizeOptions>(module, "QuantizeOptions")
      .def(nb::init<>())
      .def_rw("weights", &QuantizeOptions::weights)
      .def_rw("activations", &QuantizeOptions::activations)
      .def_rw("per_tensor", &QuantizeOptions::per_tensor)
      .def_rw("io", &QuantizeOptions::io)
      .def_rw("io_layout", &QuantizeOptions::io_layout)
      .def_rw("run", &QuantizeOptions::run)
      .def_rw("effort", &QuantizeOptions::effort)
      .def_rw("min_sqnr", &QuantizeOptions::min_sqnr)
      .def_rw("min_agreement", &QuantizeOptions::min_agreement)
      .def_rw("seed", &QuantizeOptions::seed)
      .def_rw("target", &QuantizeOptions::target)
      .def_rw("format", &QuantizeOptions::format)
      .def("add_precision",
           [](QuantizeOptions& options, const std::string& pattern, Precision precision) {
             options.precisions.push_back({pattern, precision});
           });
  nb::class_<Calibration>(module, "Calibration",
                          "What quantizing keeps of its samples. It can be merged and pickled.")
      .def_prop_ro("samples", &Calibration::samples, "How many samples it stands for.")
      .def("merge", &Calibration::Merge, nb::arg("other"),
           "A new one for the samples of both, which must be for the same model.")
      .def("to_bytes", CalibrationToBytes, "Its stored form, which `from_bytes` reads.")
      .def_static("from_bytes", CalibrationFromBytes, nb::arg("data"),
                  "Reads what `to_bytes` gave.")
      .def("__getstate__", CalibrationToBytes)
      .def("__setstate__", [](Calibration& calibration, const nb::bytes& bytes) {
        new (&calibration) Calibration(CalibrationFromBytes(bytes));
      });
}

}  // namespace octavo::python
