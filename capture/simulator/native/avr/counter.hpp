// A timer's counter. It is not clocked: it catches up when it is looked at, and says when next to look.
#pragma once

#include <algorithm>
#include <cstdint>

namespace leaklab::avr {

struct Counter {
    // The registers that the count is compared with: up to four channels, then ICR or PER.
    static constexpr int channels = 4, period = 4, values = 5;
    // Events, as bit numbers. Those of the channels come first.
    static constexpr int capture = 4, overflow = 5, events = 6;
    static constexpr uint8_t at_top = 1, at_bottom = 2;

    struct Mode {
        bool dual_slope;
        int8_t top_value; // which of `value` is the top, or -1 for `fixed_top`
        uint16_t fixed_top;
        uint8_t overflows; // where; a count that wraps round always does
        uint8_t updates;   // where buffers take effect; 0 if writes are not buffered
    };

    Mode mode{};
    uint16_t most = 0, count = 0, value[values] = {}, buffer[values] = {};
    uint8_t buffered = 0; // a bit for each buffer that waits
    bool down = false;
    bool blocked = false; // a write to an ATmega's count hides a match in the next tick

    uint16_t top() const { return mode.top_value < 0 ? mode.fixed_top : value[mode.top_value]; }

    // The ticks in which nothing but the count will change. Flags are set as the count leaves a value.
    uint32_t quiet_ticks() const {
        if (blocked)
            return 0;
        uint32_t least = down ? count : most - count;
        const auto consider = [&](uint32_t mark) {
            least = std::min(least, down ? count - mark : mark - count);
        };
        consider(top());
        for (int n = 0; n < channels; ++n)
            consider(value[n]);
        return least;
    }

    // Returns the events that happened.
    uint32_t advance(uint64_t ticks) {
        uint32_t happened = 0;
        while (ticks) {
            const uint32_t quiet = uint32_t(std::min<uint64_t>(quiet_ticks(), ticks - 1));
            count = uint16_t(down ? count - quiet : count + quiet);
            happened |= tick();
            ticks -= quiet + 1;
            const uint64_t lap = mode.dual_slope ? std::max(2 * top(), 1) : top() + 1;
            if (!buffered && count <= top() && ticks > 3 * lap) // two laps give every event
                ticks = 2 * lap + ticks % lap;
        }
        return happened;
    }

    void update() {
        for (int n = 0; n < values; ++n)
            if (buffered >> n & 1)
                value[n] = buffer[n];
        buffered = 0;
    }

private:
    uint32_t tick() {
        uint32_t happened = 0;
        for (int n = 0; n < channels && !blocked; ++n)
            happened |= uint32_t(count == value[n]) << n;
        const bool on_top = (!down || !count) && count == top() && !(blocked && mode.top_value >= 0);
        const bool wraps = !down && count == most && !mode.dual_slope;
        const bool on_bottom = mode.dual_slope ? count == 0 && (down || on_top) : on_top || wraps;
        blocked = false;

        if (!mode.dual_slope) {
            count = on_bottom ? 0 : count + 1;
        } else if (!(on_top && on_bottom)) {
            down = on_top || (down && !on_bottom);
            count = (down ? count - 1 : count + 1) & most;
        }
        const uint8_t where = (on_top ? at_top : 0) | (on_bottom ? at_bottom : 0);
        happened |= uint32_t(wraps || mode.overflows & where) << overflow;
        happened |= uint32_t(on_top && mode.top_value == period) << capture;
        if (mode.updates & where)
            update();
        return happened;
    }
};

} // namespace leaklab::avr
