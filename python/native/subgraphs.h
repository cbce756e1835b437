#pragma once

#include <nanobind/nanobind.h>

namespace octavo::python {

// What octavo/interpreter.py needs: a model's tensors by their indices in its file.
void BindSubgraphs(nanobind::module_& module);

}  // namespace octavo::python
