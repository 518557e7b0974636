#include "batch/bindings.hpp"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "batch/streams.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace leaklab {
namespace {

template <class Value> using Array = py::array_t<Value, py::array::c_style>;

Array<uint8_t> draw(const std::string &prefix, const Array<int64_t> &indices,
                    const std::vector<std::tuple<uint32_t, std::string, std::string>> &given) {
    std::vector<Draw> draws;
    py::ssize_t width = 0;
    for (const auto &[bits, highest, offset] : given) {
        draws.push_back({bits, highest, offset});
        width += py::ssize_t(offset.size());
    }
    Array<uint8_t> rows({indices.size(), width});
    uint8_t *out = rows.mutable_data();
    {
        py::gil_scoped_release unlocked;
        draw_rows(out, prefix, indices.data(), size_t(indices.size()), draws);
    }
    return rows;
}

} // namespace

void bind_batches(py::module_ &module) {
    module.def("draw", &draw);
}

} // namespace leaklab
