#include "leakage/bindings.hpp"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "leakage/scope.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace leaklab {
namespace {

// The rows that `record` says it has written. Other threads run meanwhile.
template <class Record> py::slice written_by(Record record) {
    py::ssize_t count;
    {
        py::gil_scoped_release unlocked;
        count = py::ssize_t(record());
    }
    return {0, count, 1};
}

py::object record_samples(Scope &scope, Machine &machine, uint64_t budget) {
    py::array_t<int16_t> samples(py::ssize_t(scope.room_for(budget)));
    int16_t *out = samples.mutable_data();
    return samples[written_by([&] { return scope.record(machine, budget, out); })];
}

py::object record_path(PathRecorder &recorder, Machine &machine, uint64_t budget) {
    py::array_t<uint32_t> pcs(py::ssize_t(budget + overshoot)), addresses(pcs.size());
    uint32_t *pc = pcs.mutable_data(), *address = addresses.mutable_data();
    const py::slice written = written_by([&] { return recorder.record(machine, budget, pc, address); });
    return py::make_tuple(pcs[written], addresses[written]);
}

py::object record_features(FeatureRecorder &recorder, Machine &machine, uint64_t budget) {
    py::array_t<uint8_t> features({py::ssize_t(budget + overshoot), py::ssize_t(feature_count)});
    uint8_t *out = features.mutable_data();
    return features[written_by([&] { return recorder.record(machine, budget, out); })];
}

std::unique_ptr<Scope> make_scope(Weights weights, uint64_t cycles_per_slot,
                                  decltype(ScopeSettings::taps) taps, float sigma, float offset,
                                  uint64_t start, uint64_t stop, size_t kernels) {
    return std::make_unique<Scope>(
        ScopeSettings{weights, cycles_per_slot, taps, sigma, offset, start, stop, kernels});
}

} // namespace

void bind_recorders(py::module_ &module) {
    py::class_<Recorder>(module, "Recorder")
        .def_readonly("first_cycle", &Recorder::first_cycle)
        .def_readonly("end_cycle", &Recorder::end_cycle);
    py::class_<PathRecorder, Recorder>(module, "PathRecorder")
        .def(py::init<uint64_t, uint64_t>())
        .def("record", &record_path);
    py::class_<FeatureRecorder, Recorder>(module, "FeatureRecorder")
        .def(py::init<uint64_t, uint64_t>())
        .def("record", &record_features);
    py::class_<Scope, Recorder>(module, "Scope")
        .def(py::init(&make_scope), "weights"_a, "cycles_per_slot"_a, "taps"_a, "sigma"_a, "offset"_a,
             "start"_a, "stop"_a, "kernels"_a)
        .def("start", &Scope::start)
        .def("record", &record_samples);

    py::list sets, features;
    for (const Kernels &kernels : available_kernels())
        sets.append(kernels.name);
    for (const char *name : activity_names)
        features.append(name);
    for (const WireFeature &feature : wire_features)
        features.append(feature.name);
    module.attr("INSTRUCTION_SETS") = sets;
    module.attr("FEATURES") = py::tuple(features);
    module.attr("WEIGHT_ONE") = weight_one;
    module.attr("NO_ADDRESS") = PathRecorder::no_address;
    module.attr("OVERSHOOT") = overshoot;
}

} // namespace leaklab
