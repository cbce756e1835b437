#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/model_access.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "data/input_adapter.h"
#include "native/arrays.h"
#include "native/loaded_model.h"
#include "native/quantizing.h"
#include "native/range_ops.h"
#include "octavo/octavo.h"
#include "summary/json.h"

// _native.pyi lists what is bound here, and the package's Python files give it its public form.
namespace octavo::python {
namespace {

namespace fs = std::filesystem;
using namespace nb::literals;

// An iterator that gives a list of arrays for each sample.
class IteratorStream final : public SampleStream {
 public:
  explicit IteratorStream(nb::object iterator) : iterator_(std::move(iterator)) {}

  std::optional<std::vector<Tensor>> Next() override {
    const nb::gil_scoped_acquire acquire;
    const nb::object sample = nb::steal(PyIter_Next(iterator_.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!sample) return std::nullopt;
    std::vector<Tensor> tensors;
    for (const nb::handle item : sample) {
      nb::object array = nb::borrow(item);
      tensors.emplace_back(ViewArray(array));
    }
    return tensors;
  }

 private:
  nb::object iterator_;
};

Dataset OpenDataset(nb::handle data, const std::vector<TensorInfo>& inputs,
                    const DataOptions& options) {
  if (PyIter_Check(data.ptr()) == 0) return {nb::cast<fs::path>(data), inputs, options};
  return {std::make_unique<IteratorStream>(nb::borrow(data)), inputs, options};
}

// Lets Ctrl-C stop long work.
Progress CheckSignals() {
  return [since_check = Stopwatch()](std::string_view, int64_t, int64_t) mutable {
    if (since_check.seconds() < 0.05) return;
    since_check = {};
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
}

template <class Work>
auto WithoutGil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

nb::tuple ShapeTuple(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size == Shape::kOpen ? nb::none() : nb::cast(size));
  return nb::tuple(sizes);
}

nb::list Texts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(ToText(text));
  return list;
}

void BindError(nb::module_& module) {
  const nb::object type = nb::steal(PyErr_NewExceptionWithDoc(
      "octavo.Error", "A bad file, bad data or a failed operation.", PyExc_RuntimeError, nullptr));
  module.attr("Error") = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(error_type), ToText(error.what()).ptr());
        }
      },
      type.ptr());
}

void BindOptions(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def_rw("threads", &RunOptions::threads)
      .def_rw("kernels", &RunOptions::kernels)
      .def_rw("max_memory", &RunOptions::max_memory);
  nb::class_<ImageSize>(module, "ImageSize").def(nb::init<int64_t, int64_t>());
  nb::class_<DataOptions>(module, "DataOptions")
      .def(nb::init<>())
      .def_rw("samples", &DataOptions::samples)
      .def_rw("resize", &DataOptions::resize)
      .def_rw("crop", &DataOptions::crop)
      .def_rw("bgr", &DataOptions::bgr)
      .def_rw("mean", &DataOptions::mean)
      .def_rw("std", &DataOptions::std);
  nb::enum_<WeightType>(module, "WeightType")
      .value("int8", WeightType::kInt8)
      .value("int4", WeightType::kInt4);
  nb::enum_<ActivationType>(module, "ActivationType")
      .value("int8", ActivationType::kInt8)
      .value("uint8", ActivationType::kUint8)
      .value("int16", ActivationType::kInt16);
  nb::enum_<IoType>(module, "IoType")
      .value("float", IoType::kFloat)
      .value("quantized", IoType::kInteger);
  nb::enum_<IoLayout>(module, "IoLayout")
      .value("keep", IoLayout::kKeep)
      .value("nhwc", IoLayout::kNhwc);
}

void BindTensorInfo(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "One of a model's inputs or outputs.")
      .def_prop_ro("name", [](const TensorInfo& info) { return ToText(info.name); })
      .def_prop_ro("dtype",
                   [](const TensorInfo& info) -> nb::object {
                     if (info.dtype == DataType::kUnsupported) return nb::none();
                     return CopyToArray({info.dtype, {0}}).attr("dtype");
                   })
      .def_prop_ro("shape", [](const TensorInfo& info) { return ShapeTuple(info.shape); })
      .def_ro("scale", &TensorInfo::scale)
      .def_ro("zero_point", &TensorInfo::zero_point)
      .def("__repr__", [](const TensorInfo& info) {
        return Format("<TensorInfo {}: {} {}>", Quoted(info.name), ToString(info.dtype),
                      ToString(info.shape));
      });
}

void SaveWithWarnings(const LoadedModel& self, const fs::path& path) {
  for (const std::string& warning : WithoutGil([&] { return Export(self.model(), path); })) {
    if (PyErr_WarnFormat(PyExc_UserWarning, 1, "%s", warning.c_str()) != 0)
      throw nb::python_error();
  }
}

void BindModel(nb::module_& module) {
  nb::class_<LoadedModel>(module, "Model", "A network that is ready to run. Threads may share one.")
      .def("run", &LoadedModel::Run, "inputs"_a, nb::kw_only(), "signature"_a = nb::none(),
           "fetch"_a = nb::none(),
           "Takes a list of arrays and returns a list, or takes a dictionary by name and returns "
           "one.\n\n`fetch` names tensors to return in place of the outputs.")
      .def("reset_state", &LoadedModel::ResetState,
           "Returns recurrent layers to their state before the first run.")
      .def_prop_ro("inputs", [](const LoadedModel& self) { return self.model().inputs(); })
      .def_prop_ro("outputs", [](const LoadedModel& self) { return self.model().outputs(); })
      .def_prop_ro("signatures",
                   [](const LoadedModel& self) { return Texts(self.model().signatures()); })
      .def("save", &SaveWithWarnings, "path"_a,
           "Writes a .tflite or an .onnx file, whole or not at all.")
      .def(
          "to_bytes",
          [](const LoadedModel& self) {
            const std::vector<std::byte> bytes = self.model().ToBytes();
            return nb::bytes(bytes.data(), bytes.size());
          },
          "The model as a .tflite file.");
}

// The model of a QuantizeResult or a ConvertResult, and its warnings after those given.
template <class Result>
nb::tuple WithWarnings(const Result& result, const RunOptions& run,
                       std::vector<std::string> warnings) {
  warnings.insert(warnings.end(), result.warnings.begin(), result.warnings.end());
  if (!result.float_layers.empty()) {
    const FloatLayer& first = result.float_layers[0];
    warnings.push_back(Format("{} layer(s) with no integer form stay in float, such as {} ({})",
                              result.float_layers.size(), Quoted(first.name), first.op));
  }
  return nb::make_tuple(LoadedModel(result.model, run), Texts(warnings));
}

nb::tuple QuantizeModel(const LoadedModel& source, nb::handle data, const DataOptions& preparation,
                        QuantizeOptions options) {
  options.progress = CheckSignals();
  const auto quantize = [&](auto& from) {
    return WithoutGil([&] { return Quantize(source.model(), from, options); });
  };
  if (nb::isinstance<Calibration>(data)) {
    return WithWarnings(quantize(nb::cast<const Calibration&>(data)), options.run, {});
  }
  Dataset samples = OpenDataset(data, source.model().inputs(), preparation);
  const QuantizeResult result = quantize(samples);
  return WithWarnings(result, options.run, samples.warnings());
}

nb::tuple CalibrateModel(const LoadedModel& source, nb::handle data, const DataOptions& preparation,
                         const RunOptions& run) {
  Dataset samples = OpenDataset(data, source.model().inputs(), preparation);
  const Calibration calibration =
      WithoutGil([&] { return Calibration::Gather(source.model(), samples, run, CheckSignals()); });
  return nb::make_tuple(calibration, Texts(samples.warnings()));
}

nb::tuple ConvertModel(const LoadedModel& source, nb::handle data, const DataOptions& preparation,
                       const RunOptions& run, IoType io, IoLayout io_layout) {
  const ConvertOptions options{io, run, CheckSignals(), io_layout};
  if (data.is_none()) {
    return WithWarnings(WithoutGil([&] { return Convert(source.model(), options); }), run, {});
  }
  Dataset samples = OpenDataset(data, source.model().inputs(), preparation);
  const ConvertResult result =
      WithoutGil([&] { return Convert(source.model(), samples, options); });
  return WithWarnings(result, run, samples.warnings());
}

std::string EvaluateModel(const LoadedModel& source, nb::handle data,
                          const DataOptions& preparation, const RunOptions& run,
                          const std::string& signature,
                          const decltype(EvaluateOptions::labels)& labels,
                          const std::optional<fs::path>& class_names,
                          std::optional<int64_t> label_offset) {
  Session session(source.model(), run, {signature});
  Dataset samples = OpenDataset(data, session.inputs(), preparation);
  const EvaluateOptions options{labels, class_names.value_or(""), label_offset, CheckSignals()};
  return WithoutGil([&] { return summary::ToJson(Evaluate(session, samples, options)); });
}

std::string BenchModel(const LoadedModel& source, const nb::list& arrays, const RunOptions& run,
                       const std::string& signature, std::optional<int64_t> runs, bool profile) {
  BenchOptions options{.runs = runs,
                       .profile = profile,
                       .signature = signature,
                       .run = run,
                       .progress = CheckSignals()};
  const auto adapters = data::InputAdapter::ForInputs(source.model().inputs(signature), {});
  if (!arrays.empty() && arrays.size() != adapters.size()) {
    Fail("the model takes {} input(s), but was given {}", adapters.size(), arrays.size());
  }
  for (size_t index = 0; index < arrays.size(); ++index) {
    nb::object array = arrays[index];
    options.inputs.push_back(adapters[index].FromArray(ViewArray(array)));
  }
  return WithoutGil([&] { return summary::ToJson(Bench(source.model(), options)); });
}

void BindFunctions(nb::module_& module) {
  module.def("available_kernels", AvailableKernels,
             "The kernel sets that this CPU runs, fastest first.");
  module.def("load_file", [](const fs::path& path, const RunOptions& options) {
    const Model model = WithoutGil([&] { return Model::Load(path); });
    return LoadedModel(model, options, SourceBytes(model));
  });
  module.def("load_bytes", [](const nb::bytes& file, const RunOptions& options) {
    const auto* start = static_cast<const std::byte*>(file.data());
    return LoadedModel(Model::FromBytes({start, start + file.size()}), options, file.size());
  });
  module.def("require_runnable", [](LoadedModel& source) { source.MainPool(); });
  module.def("options_of", [](const LoadedModel& source) { return source.options(); });
  module.def("inputs_of", [](const LoadedModel& source, const std::string& signature) {
    return source.model().inputs(signature);
  });
  module.def("order_by_input", OrderByInput);
  module.def("read_input",
             [](const fs::path& file, const TensorInfo& input, const DataOptions& options) {
               return CopyToArray(WithoutGil([&] {
                                    return ReadInputs({&file, 1}, {&input, 1}, options);
                                  })[0]
                                      .view());
             });
  module.def("calibrate", CalibrateModel);
  module.def("quantize", QuantizeModel);
  module.def("convert", ConvertModel, "model"_a, "data"_a.none(), "preparation"_a, "run"_a, "io"_a,
             "io_layout"_a);
  module.def("evaluate", EvaluateModel, "model"_a, "data"_a, "preparation"_a, "run"_a,
             "signature"_a, "labels"_a.none(), "class_names"_a.none(), "label_offset"_a.none());
  module.def("bench", BenchModel);
  module.def("inspect", [](const LoadedModel& source, const std::string& signature) {
    return summary::ToJson(Inspect(source.model(), signature), source.FileBytes());
  });
}

}  // namespace
}  // namespace octavo::python

NB_MODULE(_native, module) {
  using namespace octavo::python;
  ImportNumpy();
  // A model that a daemon thread still holds at exit is no leak worth a warning.
  nb::set_leak_warnings(false);
  module.attr("version") = OCTAVO_VERSION;
  BindError(module);
  BindOptions(module);
  BindTensorInfo(module);
  BindModel(module);
  BindQuantizing(module);
  BindFunctions(module);
  BindRangeOperators(module);
}
