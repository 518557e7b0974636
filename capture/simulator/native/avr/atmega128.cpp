// The ATmega128's peripherals: USART0, the ports, and the trigger on PC0.
#include <algorithm>

#include "avr/avr.hpp"

namespace leaklab::avr {
namespace {

constexpr uint32_t UBRR0L = 0x29, UCSR0B = 0x2A, UCSR0A = 0x2B, UDR0 = 0x2C, UBRR0H = 0x90, UCSR0C = 0x95;
constexpr uint32_t PIND = 0x30, PORTA = 0x3B;
constexpr uint8_t RXC = 0x80, TXC = 0x40, UDRE = 0x20, U2X = 0x02, RXEN = 0x10, TXEN = 0x08;

// Registers that only hold what was written.
bool is_plain(uint32_t address) {
    constexpr uint32_t others[] = {
        UBRR0L, UCSR0B, UBRR0H, UCSR0C,                   // the USART's settings
        0x20,   0x21,   0x22,   0x23,   0x61, 0x62,       // ports E and F
        0x63,   0x64,   0x65,                             // port G
        0x28,   0x40,   0x54,   0x55,   0x5B, 0x5C, 0x6F, // ACSR, SFIOR, MCUCSR, MCUCR, RAMPZ, XDIV, OSCCAL
    };
    return (address >= PIND && address <= PORTA) || std::count(std::begin(others), std::end(others), address);
}

} // namespace

uint8_t Avr::mega_read(uint32_t address) {
    if (address == UCSR0A)
        return uint8_t((memory[UCSR0A] & 3) | TXC | UDRE | (poll_uart(memory[UCSR0B] & RXEN) ? RXC : 0));
    if (address == UDR0)
        return memory[UCSR0B] & RXEN ? uart.receive() : 0;
    if (!is_plain(address))
        return stray_read(address);
    const bool pins = address >= PIND && address <= PORTA && (address - PIND) % 3 == 0;
    return memory[pins ? address + 2 : address];
}

void Avr::mega_write(uint32_t address, uint8_t value) {
    if (address == UDR0) {
        if (memory[UCSR0B] & TXEN)
            uart.transmit(value);
        return;
    }
    if (address != UCSR0A && !is_plain(address))
        return stray_write(address, value);
    memory[address] = value;
    drive_trigger(memory[trigger.out] & memory[trigger.direction] & trigger.mask);
}

double Avr::mega_baud(double clock_hz) const {
    if (!(memory[UCSR0B] & (RXEN | TXEN)))
        return 0;
    const int divisor = ((memory[UBRR0H] & 15) << 8 | memory[UBRR0L]) + 1;
    return clock_hz / ((memory[UCSR0A] & U2X ? 8 : 16) * divisor);
}

} // namespace leaklab::avr
