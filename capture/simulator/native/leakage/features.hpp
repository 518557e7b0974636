// The features of a cycle: small counts, of which a model's power is a weighted sum.
//
// The first are 1 for the cycle's activity and 0 for the others. Each of the rest counts the set bits on a
// wire. A new one takes a wire in events.hpp, a core that drives it, and a line here; Python then knows it by
// name, and it costs the models that give it no weight nothing.
#pragma once

#include <iterator>

#include "core/events.hpp"

namespace leaklab {

constexpr const char *activity_names[activity_count] = {"idle", "alu", "branch", "multiply", "load", "store"};

struct WireFeature {
    const char *name;
    Wire wire;
    uint32_t flags; // it is 0 in a cycle whose tag lacks any of these
};

constexpr WireFeature wire_features[] = {
    {"register_distance", register_toggles, 0},
    {"data_weight", bus_data, Events::on_bus},
    {"data_distance", bus_data_toggles, Events::on_bus},
    {"address_weight", bus_address, Events::on_bus},
    {"address_distance", bus_address_toggles, Events::on_bus},
};

constexpr int feature_count = activity_count + int(std::size(wire_features));

// One cycle's features, plainly. The kernels compute their weighted sum for many cycles at once.
inline void features_of(uint8_t *out, const Events &events, int cycle) {
    const uint32_t tag = events.tags[cycle];
    for (uint32_t activity = 0; activity < activity_count; ++activity)
        *out++ = (tag & Events::activity_mask) == activity;
    for (const WireFeature &feature : wire_features) {
        const bool valid = (tag & feature.flags) == feature.flags;
        *out++ = valid ? uint8_t(__builtin_popcount(events.wires[feature.wire][cycle])) : 0;
    }
}

} // namespace leaklab
