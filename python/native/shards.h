#pragma once

#include <nanobind/nanobind.h>

namespace octavo::python {

// What octavo/ray.py needs: work on a part of the data, and joining the parts' results.
void BindShards(nanobind::module_& module);

}  // namespace octavo::python
