// The Python face of the kernels; `_native.pyi` has the contracts.
#include "blocks.hpp"
#include "chains.hpp"
#include "class_sums.hpp"
#include "deviations.hpp"
#include "peaks.hpp"
#include "power_sums.hpp"
#include "welch.hpp"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>

namespace py = pybind11;
using namespace leaklab;

namespace {

using Doubles = py::array_t<double, py::array::c_style>;
using Floats = py::array_t<float, py::array::c_style>;
using Integers = py::array_t<int64_t, py::array::c_style>;

constexpr size_t work_per_thread =
    1 << 19; // below this many values, starting a thread costs more than it saves

std::atomic<Isa> isa{best_isa()};

void require(bool condition, const char *message) {
    if (!condition)
        throw py::value_error(message);
}

size_t crew_size(size_t threads, size_t work) {
    return std::max<size_t>(1, std::min(threads, work / work_per_thread));
}

void check_sums(py::ssize_t groups, const Doubles &origins, const Doubles &sums) {
    require(origins.ndim() == 2 && sums.ndim() == 3 && origins.shape(0) == groups &&
                sums.shape(0) == groups && sums.shape(2) == origins.shape(1),
            "counts, origins and sums do not match");
    require(sums.shape(1) == 2 || sums.shape(1) == 4 || sums.shape(1) == 6, "there must be 2, 4 or 6 powers");
}

template <class Sample>
bool add_as(const py::array &traces, const std::vector<Group> &groups, size_t powers, size_t threads) {
    if (!py::isinstance<py::array_t<Sample>>(traces))
        return false;
    const size_t columns = traces.shape(1);
    py::gil_scoped_release unlocked;
    if (powers == 2)
        for_columns(PowerSums<Sample, 2>{groups, columns}, columns, tile_columns, threads, isa);
    else if (powers == 4)
        for_columns(PowerSums<Sample, 4>{groups, columns}, columns, tile_columns, threads, isa);
    else
        for_columns(PowerSums<Sample, 6>{groups, columns}, columns, tile_columns, threads, isa);
    return true;
}

template <class... Samples, class... Arguments> bool add_as_any(const Arguments &...arguments) {
    return (add_as<Samples>(arguments...) || ...);
}

void accumulate(const py::array &traces, const Integers &membership, Integers counts, Doubles origins,
                Doubles sums, size_t threads) {
    check_sums(counts.size(), origins, sums);
    require(traces.ndim() == 2 && traces.shape(0) == membership.size() && traces.shape(1) == origins.shape(1),
            "the traces do not match the groups or the sums");
    require(traces.shape(1) == 1 || traces.strides(1) == traces.itemsize(), "rows must be contiguous");

    std::vector<Group> groups;
    for (py::ssize_t g = 0; g < counts.size(); ++g)
        groups.push_back({{}, counts.at(g) == 0, origins.mutable_data(g), sums.mutable_data(g)});
    for (py::ssize_t i = 0; i < membership.size(); ++i) {
        const int64_t g = membership.data()[i];
        require(g < counts.size(), "no such group");
        if (g >= 0)
            groups[g].rows.push_back(static_cast<const char *>(traces.data()) + i * traces.strides(0));
    }
    const size_t powers = sums.shape(1);
    require(add_as_any<int8_t, uint8_t, int16_t, uint16_t, int32_t, float, double>(
                traces, groups, powers, crew_size(threads, traces.size() * powers / 2)),
            "unsupported sample type");
    for (size_t g = 0; g < groups.size(); ++g)
        counts.mutable_at(g) += groups[g].rows.size();
}

template <class Sample>
bool sum_classes_as(const py::array &traces, const RowsByValue &rows, const py::array &origin,
                    py::array &sums, Doubles &squares, size_t threads) {
    using Kernel = ClassSumsKernel<Sample>;
    using Sums = py::array_t<typename Kernel::Sum, py::array::c_style>;
    if (!py::isinstance<py::array_t<Sample>>(traces))
        return false;
    const size_t columns = traces.shape(1),
                 room = (columns + Kernel::width - 1) / Kernel::width * Kernel::width;
    require(py::isinstance<py::array_t<Sample, py::array::c_style>>(origin) && py::isinstance<Sums>(sums) &&
                size_t(origin.size()) == columns && size_t(squares.size()) == room &&
                size_t(sums.size()) == room * rows.parts * byte_values,
            "the traces do not match the origin or the sums");
    const Kernel kernel{static_cast<const char *>(traces.data()),
                        traces.strides(0),
                        rows,
                        static_cast<const Sample *>(origin.data()),
                        static_cast<typename Kernel::Sum *>(sums.mutable_data()),
                        squares.mutable_data()};
    threads = crew_size(threads, traces.size() * rows.parts);
    py::gil_scoped_release unlocked;
    for_columns(kernel, columns, tile_columns, threads, isa);
    return true;
}

void sum_classes(const py::array &traces, const py::array_t<uint8_t, py::array::c_style> &values,
                 const py::array &origin, py::array sums, Doubles squares, size_t threads) {
    require(traces.ndim() == 2 && values.ndim() == 2 && traces.shape(0) == values.shape(0) &&
                values.size() <= std::numeric_limits<int32_t>::max(),
            "each trace needs a row of values");
    require(traces.shape(1) == 1 || traces.strides(1) == traces.itemsize(), "rows must be contiguous");
    const RowsByValue rows(values.data(), values.shape(0), values.shape(1));
    require(sum_classes_as<int16_t>(traces, rows, origin, sums, squares, threads) ||
                sum_classes_as<float>(traces, rows, origin, sums, squares, threads),
            "unsupported sample type");
}

template <int Order>
void fill_welch(const ClassSums (&of)[2], bool ragged, size_t columns, double least_variance, double *t,
                size_t threads) {
    constexpr size_t widest = 1 << 18;
    py::gil_scoped_release unlocked;
    if (ragged)
        for_columns(Welch<Order, true>{{of[0], of[1]}, columns, least_variance, t}, columns, widest, threads,
                    isa);
    else
        for_columns(Welch<Order, false>{{of[0], of[1]}, columns, least_variance, t}, columns, widest, threads,
                    isa);
}

py::tuple welch(const Doubles &counts, const Doubles &origins, const Doubles &sums, int order,
                double least_variance, bool with_errors, size_t threads) {
    check_sums(2, origins, sums);
    require(order >= 1 && 2 * order <= sums.shape(1), "no sums for this order");
    const size_t columns = origins.shape(1);
    require(counts.ndim() == 2 && counts.shape(0) == 2 &&
                (counts.shape(1) == 1 || counts.shape(1) == origins.shape(1)),
            "each class needs one count, or one a column");
    Doubles t(columns), errors({size_t{2}, with_errors ? columns : 0});
    ClassSums of[2];
    for (int c = 0; c < 2; ++c)
        of[c] = {counts.at(c, 0), counts.data(c), origins.data(c), sums.data(c),
                 with_errors ? errors.mutable_data(c) : nullptr};
    const auto fill = order == 1 ? fill_welch<1> : order == 2 ? fill_welch<2> : fill_welch<3>;
    fill(of, counts.shape(1) > 1, columns, least_variance, t.mutable_data(), crew_size(threads, 8 * columns));
    return py::make_tuple(t, errors);
}

Integers follow_chains(const Floats &frames, const Floats &background, const Floats &means,
                       const Floats &stds, const Integers &lengths, const Floats &tolls, float ceiling) {
    require(background.size() == frames.size() && tolls.size() == Chains::moves + 1,
            "each frame needs a cost in the background, and each move a toll");
    const std::vector<size_t> sizes(lengths.data(), lengths.data() + lengths.size());
    py::ssize_t states = 0;
    for (const size_t size : sizes) {
        require(size >= Chains::moves && size < 1 << 16, "a chain has 4 to 65,535 states");
        states += size;
    }
    require(states && states == means.size() && states == stds.size(), "the chains do not match the states");
    Integers path(frames.size());
    const Chains chains{frames.data(), background.data(), size_t(frames.size()),
                        means.data(),  stds.data(),       sizes,
                        tolls.data(),  ceiling,           path.mutable_data()};
    for_columns(chains, 1, 32, 1, isa);
    return path;
}

py::tuple align_blocks(const Floats &rows, const Floats &shape, float slip, float jump, float stride,
                       float ceiling) {
    require(rows.ndim() == 2 && shape.size() > 0 && shape.size() % Blocks::width == 0 &&
                rows.shape(1) >= shape.size(),
            "the shape must be whole blocks, and no longer than a row");
    require(slip >= 0 && jump >= 0 && stride >= 0 && ceiling >= 0, "costs must not be negative");
    const size_t count = rows.shape(0), blocks = shape.size() / Blocks::width;
    Integers paths({count, blocks});
    Floats errors({count, blocks});
    const Blocks kernel{rows.data(),
                        shape.data(),
                        blocks,
                        int(rows.shape(1) - shape.size() + 1),
                        slip,
                        jump,
                        stride,
                        ceiling,
                        paths.mutable_data(),
                        errors.mutable_data()};
    for_columns(kernel, count, 1 << 30, 1, isa);
    return py::make_tuple(paths, errors);
}

Floats similarity(const Floats &signal, const Floats &shape, const Floats &energy, float own) {
    require(shape.size() > 0 && energy.size() == signal.size() - shape.size() + 1,
            "each place of the shape needs an energy");
    Floats out(energy.size());
    const Similarity kernel{signal.data(),        shape.data(), energy.data(),
                            size_t(shape.size()), own,          out.mutable_data()};
    for_columns(kernel, out.size(), 1 << 30, 1, isa);
    return out;
}

Integers peaks(const Floats &values, size_t reach) {
    std::vector<int64_t> places(values.size() / (reach + 1) + 1);
    return Integers(find_peaks(values.data(), values.size(), reach, places.data()), places.data());
}

std::string limit_instruction_set(const std::string &widest) {
    const std::string names[] = {"portable", "avx2", "avx512"};
    const auto found = std::find(std::begin(names), std::end(names), widest);
    require(found != std::end(names), "the instruction sets are portable, avx2 and avx512");
    isa = std::min(best_isa(), Isa(found - names));
    return names[int(isa.load())];
}

} // namespace

PYBIND11_MODULE(_native, module) {
    using namespace py::literals;
    deviations::bind(module);
    module.def("accumulate", accumulate, "traces"_a, "groups"_a, "counts"_a.noconvert(),
               "origins"_a.noconvert(), "sums"_a.noconvert(), "threads"_a);
    module.def("sum_classes", sum_classes, "traces"_a, "values"_a, "origin"_a, "sums"_a,
               "squares"_a.noconvert(), "threads"_a);
    module.def("welch", welch, "counts"_a, "origins"_a, "sums"_a, "order"_a, "least_variance"_a,
               "with_errors"_a, "threads"_a);
    module.def("follow_chains", follow_chains, "frames"_a, "background"_a, "means"_a, "stds"_a, "lengths"_a,
               "tolls"_a, "ceiling"_a);
    module.def("align_blocks", align_blocks, "rows"_a, "shape"_a, "slip"_a, "jump"_a, "stride"_a,
               "ceiling"_a);
    module.def("similarity", similarity, "signal"_a, "shape"_a, "energy"_a, "own"_a);
    module.def("peaks", peaks, "values"_a, "reach"_a);
    module.def("limit_instruction_set", limit_instruction_set, "widest"_a);
}
