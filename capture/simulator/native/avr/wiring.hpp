// Which peripheral each register belongs to, from the chip's data in firmware/chips/avr.py.
#pragma once

#include <array>

#include "avr/counter.hpp"
#include "core/setup.hpp"

namespace leaklab::avr {

struct Bits {
    uint32_t address = 0;
    uint8_t mask = 0;
};

enum class Role : uint8_t {
    unknown,
    plain,   // holds what is written
    control, // the same, and bears on interrupts
    port,
    pins,
    toggling_pins,
    usart_status,
    usart_data,
    timer_control,
    timer_low,
    timer_high,
    timer_flags,
    prescaler_reset,
    eeprom_control,
    // The XMEGA's own.
    xmega_port,
    virtual_port,
    unlock,
    clock,
    oscillator_status,
    levels_running,
    timer_command,
    timer_temp,
    nvm,
    mapped_eeprom,
};

struct Register {
    Role role = Role::unknown;
    uint8_t unit = 0; // which port, USART or timer
    uint8_t word =
        0; // of a timer: one of `Counter::value`, `count_word`, or a value's buffer from `buffer_words` on
    uint8_t lacking = 0; // 1 + its place in `Wiring::lacking`
};
constexpr uint8_t count_word = Counter::values, buffer_words = 8;

// The fixed registers of every XMEGA.
namespace xmega_register {
constexpr uint32_t CCP = 0x34, CLK_CTRL = 0x40, CLK_PSCTRL = 0x41, OSC_CTRL = 0x50, OSC_STATUS = 0x51,
                   OSC_PLLCTRL = 0x55;
constexpr uint32_t PMIC_STATUS = 0xA0, PMIC_INTPRI = 0xA1, PMIC_CTRL = 0xA2, VPCTRL = 0xB2;
constexpr Range virtual_ports{0x10, 0x20}, ports{0x600, 0x800};
} // namespace xmega_register

struct Wiring {
    static constexpr size_t most_timers = 6, most_sources = 64;

    enum class Cause : uint8_t { timer, received, empty, sent, eeprom_ready };
    struct Source {
        uint32_t vector;
        Cause cause;
        uint8_t unit;
        Bits flag;   // none for `eeprom_ready`
        Bits enable; // on the XMEGA, its level
    };

    struct Lacking {
        std::string name;
        uint8_t mask, unless;
    };

    struct Usart {
        uint32_t status, control, baud_low, baud_high;
        Bits double_speed, rx_interrupt, tx_pin;
    };

    struct Timer {
        uint32_t width;
        uint32_t select; // the register with its clock select; the first of an XMEGA's
        std::array<Bits, 4> mode;
        std::array<uint32_t, 7> divisors;
        std::array<Bits, Counter::events> flags;
        Bits reset;
    };

    struct Eeprom {
        uint32_t control; // EECR, or the first register of the NVM controller
        uint32_t mapped, write_cycles, split_cycles;
    };

    explicit Wiring(const Setup &setup);

    std::vector<Register> registers; // by address, up to RAM
    std::vector<Source> sources;     // by vector
    std::vector<Lacking> lacking;
    std::vector<uint32_t> port_outs;
    std::vector<Usart> usarts;
    std::vector<Timer> timers;
    size_t host_usart = 0;
    Eeprom eeprom{};
    Bits sleep, deep_sleep;
    bool resets_stack = false;
    Pin trigger;
    uint32_t stock_ram_stop;

private:
    Register &at(uint32_t address);
    void assign(uint32_t address, Role role, size_t unit = 0, uint32_t word = 0);
    void assign(Range range, Role role, size_t unit = 0);
    void add_word(uint32_t address, uint32_t width, uint32_t word);
    void add_source(uint32_t vector, Cause cause, size_t unit, Bits flag, Bits enable);
    void add_usart(const Usart &usart, uint32_t data, uint32_t vector, std::array<Bits, 3> enables);

    void add(const Peripheral &unit, const Setup &setup);
    void add_timer(const Peripheral &unit);
    void add_xmega_timer(const Peripheral &unit);
    void add_xmega_system();
};

constexpr uint8_t RXC = 0x80, TXC = 0x40, UDRE = 0x20, RXEN = 0x10, TXEN = 0x08; // alike in both families

} // namespace leaklab::avr
