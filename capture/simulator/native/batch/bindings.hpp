#pragma once

#include <pybind11/pybind11.h>

namespace leaklab {

void bind_batches(pybind11::module_ &module);

} // namespace leaklab
