/* A fixed window in several styles, for benchmarks/implementations.py. Products are by columns, in constant
 * time.
 * - WIDTH: bits in a digit.
 * - SHIFTED: digits are shifted out of a copy of the exponent. Otherwise they are cut from two of its bytes.
 * - SCANNED: every entry is read, and masks keep one.
 * - ENTRY_FIRST: the entry is the product's first operand.
 * - FROM_TOP: the top digit's entry is copied, and even entries are squares.
 * - LATE: entry 0 is made last, so another product lies between the other entries and the loop.
 * - FRESH: a control, and no exponentiation. No digit is read, and every factor is new.
 */
#include <stdint.h>
#include <string.h>

#define APART __attribute__((noinline, noclone, used))
#ifndef WIDTH
#define WIDTH 4
#endif
#define ENTRIES (1 << WIDTH)
#define DIGITS ((8 * N + WIDTH - 1) / WIDTH)

static const uint8_t modulus[N] = {MODULUS}, r_squared[N] = {R_SQUARED}, one[N] = {1};
static uint8_t table[ENTRIES][N], rest[N + 1];

static uint32_t column(uint32_t sum, const uint8_t *up, const uint8_t *down, uint8_t count) {
    while (count--)
        sum += (uint16_t)*up++ * *down--;
    return sum;
}

APART static void multiply(uint8_t *r, const uint8_t *a, const uint8_t *b) {
    uint8_t t[N];
    uint32_t sum = 0;
    for (uint8_t i = 0; i < N; i++, sum >>= 8) {
        sum = column(column(sum, a, b + i, i + 1), t, modulus + i, i);
        t[i] = (uint8_t)sum * NP;
        sum += (uint16_t)t[i] * modulus[0];
    }
    for (uint8_t i = 1; i <= N; i++, sum >>= 8)
        t[i - 1] = sum = column(column(sum, a + i, b + N - 1, N - i), t + i, modulus + N - 1, N - i);
    const uint8_t mask = -(uint8_t)sum;
    int16_t borrow = 0;
    for (uint8_t i = 0; i < N; i++, borrow >>= 8)
        r[i] = borrow += t[i] - (modulus[i] & mask);
}

static uint8_t digit(int place) {
#ifdef SHIFTED
    rest[N] = 0;
    for (uint8_t bits = place == DIGITS - 1 ? 8 * N - WIDTH * place : WIDTH; bits--;)
        for (uint16_t i = 0, carry = 0; i <= N; i++, carry >>= 8)
            rest[i] = carry += 2 * rest[i];
    return rest[N];
#else
    const uint8_t *low = rest + WIDTH * place / 8;
    return (low[0] | (uint16_t)low[1] << 8) >> WIDTH * place % 8 & (ENTRIES - 1);
#endif
}

static uint8_t *entry(int place) {
#ifdef FRESH
    return table[1];
#endif
    const uint8_t wanted = digit(place);
#ifdef SCANNED
    static uint8_t kept[N];
    for (uint8_t i = 0; i < ENTRIES; i++) {
        const uint8_t mask = (uint16_t)((i ^ wanted) - 1) >> 8;
        for (uint8_t j = 0; j < N; j++)
            kept[j] ^= (kept[j] ^ table[i][j]) & mask;
    }
    return kept;
#else
    return table[wanted];
#endif
}

APART void window(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    int place = DIGITS;
    for (uint8_t i = 0; i < N; i++)
        rest[i] = d[N - 1 - i];
#ifndef LATE
    multiply(table[0], one, r_squared);
#endif
    multiply(table[1], x, r_squared);
#ifdef FROM_TOP
    for (uint8_t i = 2; i < ENTRIES; i += 2) {
        multiply(table[i], table[i / 2], table[i / 2]);
        multiply(table[i + 1], table[i], table[1]);
    }
    memcpy(r, entry(--place), N);
#else
    for (uint8_t i = 2; i < ENTRIES; i++)
        multiply(table[i], table[i - 1], table[1]);
#ifdef LATE
    multiply(table[0], one, r_squared);
#endif
    memcpy(r, table[0], N);
#endif
    while (place--) {
        for (uint8_t i = 0; i < WIDTH; i++)
            multiply(r, r, r);
        uint8_t *const factor = entry(place);
#ifdef ENTRY_FIRST
        multiply(r, factor, r);
#else
        multiply(r, r, factor);
#endif
#ifdef FRESH
        for (uint8_t i = 0; i < N; i++)
            factor[i] += r[i] + x[i];
#endif
    }
    multiply(r, r, one);
}

int main(void) {
    return 0;
}
