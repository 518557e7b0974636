// Where an MSP430 keeps the peripherals that the simulator models. firmware/chips/msp430.py has the values.
#pragma once

#include "core/setup.hpp"

namespace leaklab::msp430 {

struct Bits {
    uint32_t address;
    uint8_t mask;
};

enum class Serial { usart, usci, eusci };

struct TimerLayout {
    uint32_t control, expansion, iv, channels;
    uint32_t vector; // of channel 0; the others and the overflow share the one below it
};

struct WatchdogLayout {
    uint32_t control, vector;
    Bits enable, flag;
};

struct UartLayout {
    Serial kind;
    uint32_t control, divisor, modulation, rx_buffer, tx_buffer, iv;
    uint32_t enable, flags, rx_vector, tx_vector;
    uint8_t rx_mask, tx_mask; // in both `enable` and `flags`
    Bits clock_select, rx_pin, tx_pin;
};

struct Family {
    static constexpr size_t most_timers = 4, most_channels = 7;

    explicit Family(const Setup &setup);

    // Ports, clocks and the like: they only hold what is written.
    bool is_plain(uint32_t address) const;

    std::vector<Range> plain;
    Range information{}; // calibration values and spare flash, which read as erased
    Range multiplier{};
    Range flash;
    bool newer = false; // the F5xx and what follows it
    uint32_t registers_stop = 0, dividers = 0;
    Pin trigger;
    Bits pins_locked{};
    WatchdogLayout watchdog{};
    UartLayout uart{};
    std::vector<TimerLayout> timers;
};

} // namespace leaklab::msp430
