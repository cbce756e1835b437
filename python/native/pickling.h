#pragma once

#include <nanobind/nanobind.h>

namespace octavo::python {

// What octavo/_pickling.py needs.
void BindPickling(nanobind::module_& module);

}  // namespace octavo::python
