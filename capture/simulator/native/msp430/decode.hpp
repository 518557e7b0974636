// MSP430 and MSP430X instructions, decoded once for the whole of program memory.
#pragma once

#include <cstdint>
#include <vector>

#include "core/machine.hpp"
#include "msp430/family.hpp"

namespace leaklab::msp430 {

enum class Core { classic, cpux, cpuxv2 };

// The first twelve are in the order of their opcodes.
enum class Operation : uint8_t {
    mov,
    add,
    addc,
    subc,
    sub,
    cmp,
    dadd,
    bit,
    bic,
    bis,
    xor_,
    and_,
    rrc,
    swpb,
    rra,
    sxt
};

// Word operations on ordinary registers and memory are most of any program. Each has four handlers, by
// whether its source and destination are registers or memory. `general` does any operation, more slowly.
// clang-format off
#define LEAKLAB_MSP430_OPERATIONS(X) \
    X(mov) X(add) X(addc) X(subc) X(sub) X(cmp) X(dadd) X(bit) X(bic) X(bis) X(xor_) X(and_)
#define LEAKLAB_MSP430_OTHER_KINDS(X) \
    X(jne) X(jeq) X(jnc) X(jc) X(jn) X(jge) X(jl) X(jmp) \
    X(general) X(nop) X(push) X(pushm) X(popm) X(call) X(ret) X(reti) X(halt) \
    X(host) X(breakpoint) X(unknown) X(outside)
// clang-format on

enum class Kind : uint8_t {
#define X(name) name##_rr, name##_mr, name##_rm, name##_mm,
    LEAKLAB_MSP430_OPERATIONS(X)
#undef X
#define X(name) name,
        LEAKLAB_MSP430_OTHER_KINDS(X)
#undef X
};

constexpr unsigned PC = 0, SP = 1, SR = 2, ZERO = 3;

// Every operand is a register plus an offset: the value itself, or its address. Constants and absolute
// addresses use R3, which is always zero. An instruction with one operand has it as its source.
struct alignas(32) Op {
    Kind kind = Kind::outside, covered = Kind::outside; // the second lies under a breakpoint
    Operation operation = Operation::mov;
    uint8_t words = 1, cycles = 0, bits = 16;
    uint8_t source = ZERO, destination = ZERO;
    uint8_t increment = 0; // of the source register
    uint8_t read_at = 0;   // the cycle in which a source in memory is read
    uint8_t repeat = 1;    // a count or, with `repeat_by_register`, the register that holds one
    bool source_in_memory = false, destination_in_memory = false;
    bool far = false; // addresses have 20 bits
    bool repeat_by_register = false, zero_carry = false;
    uint32_t source_offset = 0, destination_offset = 0; // a jump has its target's word address in the second
};

constexpr uint32_t memory_size = 0x10000, reset_vector = 0xFFFE;
constexpr uint32_t host_address = 2; // where a function that the host called returns to

// What lies at an address.
enum class Region : uint8_t { writable, read_only, multiplier, other };

struct Program {
    Program(const Setup &setup, const Family &family, Core core, const uint8_t *memory);

    std::vector<Op> ops;         // by word address, with room to run off the end
    std::vector<Region> regions; // by word address
};

} // namespace leaklab::msp430
