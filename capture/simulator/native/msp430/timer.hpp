// Timer_A: its four modes, compares, captures by software, and interrupts. Its pins are not modelled.
#pragma once

#include <array>

#include "msp430/family.hpp"
#include "msp430/ticker.hpp"

namespace leaklab::msp430 {

class Timer {
public:
    Timer() = default;
    explicit Timer(const TimerLayout &layout) : layout(layout) {}

    // Addresses are even. Reading or writing the vector register clears the flag that it names.
    bool owns(uint32_t address) const;
    uint32_t peek(uint32_t address) const;
    uint32_t read(uint32_t address);
    // False if the value asks for a clock or a capture from a pin, which never comes.
    bool write(uint32_t address, uint32_t value);

    void retime(const Clocks &clocks);
    void advance(uint64_t now);

    // The next cycle at which it may request an interrupt.
    uint64_t next_event() const;

    // The vector that it requests, or zero.
    uint32_t request() const;
    void acknowledge(uint32_t vector);

private:
    enum Mode { stopped, up, continuous, up_down };

    Mode mode() const { return Mode(control >> 4 & 3); }
    uint32_t top() const { return mode() == continuous ? 0xFFFF : compare[0]; }
    bool counts() const { return mode() != stopped && top(); }
    bool falls() const { return mode() == up_down && (down || count >= top()) && count; }
    uint32_t ticks_to_next_flag() const;
    void raise_flags();
    uint32_t interrupt_number() const;
    bool write_channel(size_t n, uint32_t value);

    TimerLayout layout{};
    uint16_t control = 0, count = 0, expansion = 0;
    std::array<uint16_t, Family::most_channels> channel{}, compare{};
    uint8_t unread = 0; // a bit for each capture
    bool down = false;
    Ticker ticker;
};

} // namespace leaklab::msp430
