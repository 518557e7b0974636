#pragma once

#include <cstdint>
#include <cstring>

#include "core/fault.hpp"

namespace leaklab::avr {

// Data space. It has room for all 64 KB, so that the core needs no pointer, but a copy takes only what
// exists.
class Memory {
public:
    explicit Memory(uint32_t size) : size(size) {
        if (size > sizeof bytes)
            fail("an AVR's RAM must end at 0x10000 or below");
        std::memset(bytes, 0, size);
    }

    Memory(const Memory &other) { *this = other; }

    Memory &operator=(const Memory &other) {
        size = other.size;
        std::memmove(bytes, other.bytes, size);
        return *this;
    }

    bool operator==(const Memory &other) const { return !std::memcmp(bytes, other.bytes, size); }
    uint8_t &operator[](uint32_t address) { return bytes[address]; }
    uint8_t operator[](uint32_t address) const { return bytes[address]; }
    const uint8_t *data() const { return bytes; }

private:
    uint32_t size;
    alignas(16) uint8_t bytes[0x10000];
};

} // namespace leaklab::avr
