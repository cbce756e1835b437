#include "native/samples.h"

#include <nanobind/stl/filesystem.h>

namespace octavo::python {
namespace {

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

}  // namespace

Dataset OpenDataset(nb::handle data, const std::vector<TensorInfo>& inputs,
                    const DataOptions& options) {
  if (PyIter_Check(data.ptr()) == 0)
    return {nb::cast<std::filesystem::path>(data), inputs, options};
  return {std::make_unique<IteratorStream>(nb::borrow(data)), inputs, options};
}

}  // namespace octavo::python
