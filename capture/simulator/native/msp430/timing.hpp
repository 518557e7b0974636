// The cycle tables of the three cores. docs/methods.md gives their sources.
#pragma once

#include "msp430/decode.hpp"

namespace leaklab::msp430::timing {

// How a source is addressed. A generated constant counts as a register.
enum Mode { reg, indirect, increment, immediate, indexed, absolute };

// Rows are cores; columns are modes.
using Table = uint8_t[3][6];

constexpr uint8_t to_register[] = {1, 2, 2, 2, 3, 3}, to_memory[] = {4, 5, 5, 5, 6, 6};
constexpr uint8_t shift[] = {1, 3, 3, 0, 4, 4};
constexpr Table to_pc = {{2, 3, 3, 3, 3, 3}, {2, 3, 3, 3, 3, 3}, {3, 4, 4, 3, 5, 5}};
constexpr Table push = {{3, 4, 4, 4, 5, 5}, {3, 3, 3, 3, 4, 4}, {3, 3, 3, 3, 4, 4}};
constexpr Table call = {{4, 4, 5, 5, 5, 5}, {3, 4, 4, 4, 4, 4}, {4, 4, 4, 4, 5, 6}};
constexpr uint8_t reti[] = {5, 3, 5}, interrupt[] = {6, 5, 6};

// MOVA, ADDA, SUBA, CMPA and CALLA. The classic core has none.
constexpr uint8_t address_to_register[] = {1, 3, 3, 2, 4, 4}, address_to_memory = 4;
constexpr Table address_to_pc = {{}, {2, 3, 3, 3, 4, 4}, {3, 5, 5, 3, 6, 6}};
constexpr Table calla = {{}, {4, 5, 5, 4, 6, 6}, {5, 6, 6, 5, 7, 7}};
constexpr uint8_t reta[] = {0, 3, 4};

} // namespace leaklab::msp430::timing
