#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "octavo/tensor.h"

// Between Python's objects and the library's. All of these need the GIL.
namespace octavo::python {

namespace nb = nanobind;

// Call this before the rest.
void ImportNumpy();

// Views anything that NumPy can make an array of. `array` is replaced by the object that owns the
// elements, which is itself unless they had to be copied into row-major order or a tensor's type.
TensorView ViewArray(nb::object& array);

nb::object CopyToArray(const TensorView& tensor);

// Names from a model and paths need not be valid UTF-8.
nb::str ToText(std::string_view bytes);

}  // namespace octavo::python
