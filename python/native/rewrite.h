#pragma once

#include <nanobind/nanobind.h>

namespace octavo::python {

// Binds what octavo.rewrite is written on.
void BindRewrite(nanobind::module_& module);

}  // namespace octavo::python
