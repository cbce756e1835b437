#pragma once

#include <nanobind/nanobind.h>

namespace octavo::python {

// Binds QuantizeOptions and Calibration.
void BindQuantizing(nanobind::module_& module);

}  // namespace octavo::python
