// The XMEGA's peripherals: clock, ports, USARTC0, and the trigger on PA0.
#include <algorithm>
#include <cmath>

#include "avr/avr.hpp"

namespace leaklab::avr {
namespace {

constexpr uint32_t CCP = 0x34, CLK_CTRL = 0x40, CLK_PSCTRL = 0x41, OSC_CTRL = 0x50, OSC_STATUS = 0x51;
constexpr uint32_t OSC_PLLCTRL = 0x55, VPCTRL = 0xB2, PORTA = 0x600, PORTC = 0x640;
constexpr uint32_t DIR = 0, OUT = 4, IN = 8, INTFLAGS = 12;
constexpr uint32_t DATA = 0x8A0, STATUS = 0x8A1, CTRLB = 0x8A4, BAUDCTRLA = 0x8A6, BAUDCTRLB = 0x8A7;
constexpr uint8_t RXCIF = 0x80, TXCIF = 0x40, DREIF = 0x20, RXEN = 0x10, TXEN = 0x08, CLK2X = 0x04;
constexpr uint8_t TX_PIN = 0x08, IOREG_KEY = 0xD8;
constexpr Range virtual_ports{0x10, 0x20}, ports{0x600, 0x800};

bool is_modelled(uint32_t address) {
    constexpr Range blocks[] = {
        {0x00, 0x10},   // general-purpose registers
        {0x34, 0x3D},   // CCP, RAMP and EIND
        {0x40, 0x58},   // clock, sleep and oscillators
        {0x60, 0x7A},   // DFLL, power reduction and reset status
        {0xA0, 0xA3},   // interrupt levels
        {0xB0, 0xB7},   // port configuration
        {0x1CA, 0x1CB}, // NVM.CMD, which start-up code may clear before it reads flash
        ports,          {DATA, BAUDCTRLB + 1},
    };
    return std::any_of(std::begin(blocks), std::end(blocks), [&](Range r) { return r.contains(address); });
}

// The register of a real port that `address` stands for.
uint32_t resolve(uint32_t address, const uint8_t *memory) {
    if (!virtual_ports.contains(address))
        return address;
    constexpr uint32_t offsets[] = {DIR, OUT, IN, INTFLAGS};
    const uint32_t n = address >> 2 & 3, port = memory[VPCTRL + n / 2] >> 4 * (n & 1) & 15;
    return PORTA + 0x20 * port + offsets[address & 3];
}

// DIR and OUT are each followed by registers that set, clear and toggle their bits.
bool is_port_value(uint32_t address) {
    return ports.contains(address) && (address & 31) < IN;
}

} // namespace

void Avr::xmega_reset() {
    stack = ram.stop - 1;
    memory[OSC_CTRL] = 1;
}

uint8_t Avr::xmega_read(uint32_t address) {
    address = resolve(address, memory.data());
    if (!is_modelled(address))
        return stray_read(address);
    if (address == STATUS)
        return TXCIF | DREIF | (poll_uart(memory[CTRLB] & RXEN) ? RXCIF : 0);
    if (address == DATA)
        return memory[CTRLB] & RXEN ? uart.receive() : 0;
    if (address == OSC_STATUS) // an oscillator is ready as soon as it is on
        return memory[OSC_CTRL];
    if (ports.contains(address) && (address & 31) == IN)
        return memory[address - IN + OUT];
    return memory[is_port_value(address) ? address & ~3u : address];
}

void Avr::xmega_write(uint32_t address, uint8_t value) {
    address = resolve(address, memory.data());
    if (!is_modelled(address))
        return stray_write(address, value);
    if (is_port_value(address)) {
        uint8_t &bits = memory[address & ~3u];
        const int results[] = {value, bits | value, bits & ~value, bits ^ value};
        bits = uint8_t(results[address & 3]);
        drive_trigger(memory[trigger.out] & memory[trigger.direction] & trigger.mask);
    } else if (address == DATA) {
        if (memory[CTRLB] & TXEN && memory[PORTC + DIR] & TX_PIN)
            uart.transmit(value);
    } else if (address == CCP) {
        unlocked_until = value == IOREG_KEY ? cycles + 6 : 0;
    } else if (address == CLK_CTRL || address == CLK_PSCTRL) {
        // The chip ignores a write without the key, and a switch to an oscillator that is off.
        if (cycles < unlocked_until && (address == CLK_PSCTRL || memory[OSC_CTRL] >> (value & 7) & 1))
            memory[address] = value;
    } else {
        memory[address] = value;
    }
}

double Avr::xmega_baud(double clock_hz) const {
    if (!(memory[CTRLB] & (RXEN | TXEN)))
        return 0;
    const double pll_inputs[] = {2e6, 0, 8e6, clock_hz};
    const double pll = pll_inputs[memory[OSC_PLLCTRL] >> 6] * (memory[OSC_PLLCTRL] & 31);
    const double sources[8] = {2e6, 32e6, 32768, clock_hz, pll};
    constexpr int second_stage[] = {1, 2, 4, 4};
    const int first_stage = 1 << ((memory[CLK_PSCTRL] >> 2 & 31) + 1) / 2;
    const double clock = sources[memory[CLK_CTRL] & 7] / first_stage / second_stage[memory[CLK_PSCTRL] & 3];

    const int select = (memory[BAUDCTRLB] & 15) << 8 | memory[BAUDCTRLA],
              scale = int8_t(memory[BAUDCTRLB]) >> 4;
    const double divisor = scale < 0 ? std::ldexp(select, scale) + 1 : std::ldexp(select + 1, scale);
    return clock / ((memory[CTRLB] & CLK2X ? 8 : 16) * divisor);
}

} // namespace leaklab::avr
