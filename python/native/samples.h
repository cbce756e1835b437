#pragma once

#include <vector>

#include "native/arrays.h"
#include "octavo/data.h"

namespace octavo::python {

// `data` is a path, or an iterator that gives a list of arrays for each sample.
Dataset OpenDataset(nb::handle data, const std::vector<TensorInfo>& inputs,
                    const DataOptions& options);

}  // namespace octavo::python
