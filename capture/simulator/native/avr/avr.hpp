// The ATmega128 and the ATxmega128D4.
#pragma once

#include <array>

#include "avr/decode.hpp"
#include "avr/memory.hpp"
#include "core/machine.hpp"

namespace leaklab::avr {

template <bool xmega, bool traced> struct Cpu;

class Avr final : public Machine {
public:
    explicit Avr(const Setup &setup);

    std::unique_ptr<Machine> fork() const override { return std::make_unique<Avr>(*this); }
    void restore(const Machine &other) override { *this = static_cast<const Avr &>(other); }
    void leave() override;
    uint8_t peek_in(Space space, uint32_t address) const override;
    void poke_in(Space space, uint32_t address, uint8_t value) override;
    uint8_t peek(uint32_t address) const override;
    void poke(uint32_t address, uint8_t value) override;
    std::vector<uint32_t> registers() const override { return {r.begin(), r.end()}; }
    void set_registers(const std::vector<uint32_t> &values) override;
    uint32_t status() const override { return sreg; }
    void set_status(uint32_t value) override { sreg = uint8_t(value); }
    uint32_t sp() const override { return stack; }
    void set_sp(uint32_t value) override { stack = uint16_t(value); }
    double baud(double clock_hz) const override { return xmega ? xmega_baud(clock_hz) : mega_baud(clock_hz); }

private:
    template <bool, bool> friend struct Cpu;

    // The core's own registers, by I/O address.
    static constexpr uint32_t RAMPZ = 0x3B, EIND = 0x3C, SPL = 0x3D, SPH = 0x3E, SREG = 0x3F;

    void execute(int64_t budget, Events *events) override;
    template <bool xmega, bool traced> void interpret(int64_t budget, Events *events);
    void push_return_to_host() override;
    void mark_breakpoints() override;
    uint8_t stray_read(uint32_t address);
    void stray_write(uint32_t address, uint8_t value);
    uint8_t flash_byte(uint32_t address) const {
        return address - patch_start < patch.size() ? patch[address - patch_start] : program->flash[address];
    }
    void check_ram(uint32_t address) const;

    // All of data space but RAM.
    uint8_t read_io(uint32_t address);
    void write_io(uint32_t address, uint8_t value);
    void write_sp(uint32_t half, uint8_t value);

    // Peripherals, in atmega128.cpp and xmega.cpp. Their registers live in `memory`.
    uint8_t mega_read(uint32_t address);
    void mega_write(uint32_t address, uint8_t value);
    double mega_baud(double clock_hz) const;
    void xmega_reset();
    uint8_t xmega_read(uint32_t address);
    void xmega_write(uint32_t address, uint8_t value);
    double xmega_baud(double clock_hz) const;

    std::array<uint8_t, 32> r{};
    uint32_t stack = 0;
    uint8_t sreg = 0;
    bool xmega;
    uint32_t io_base; // the data address of I/O register 0
    uint32_t sp_half_written = 0;
    uint64_t sp_written_at = 0, unlocked_until = 0;
    std::shared_ptr<const Program> program;
    Pin trigger;
    uint32_t patch_start = 0;
    std::vector<uint8_t> patch; // the stretch of flash that the host has written
    std::vector<uint8_t> eeprom;
    Memory memory;
};

[[noreturn]] inline void stray(const char *access, uint32_t address) {
    fail("%s 0x%04x, which is neither RAM nor a register that the simulator models", access, address);
}

} // namespace leaklab::avr
