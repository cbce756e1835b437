#pragma once

#include <nanobind/nanobind.h>

namespace octavo::python {

// Binds the one function that octavo.ops is written on.
void BindRangeOperators(nanobind::module_& module);

}  // namespace octavo::python
