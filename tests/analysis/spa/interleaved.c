/* Montgomery products whose rows each multiply and reduce, so that all rows but the last are alike. It is
   called as benchmarks/implementations.py says. */
#include <stdint.h>
#include <string.h>

#define APART __attribute__((noinline, noclone, used))
#define WORDS (N / 2)

typedef union {
    uint8_t bytes[N];
    uint16_t words[WORDS];
} number;

static const number modulus = {{MODULUS}}, r_squared = {{R_SQUARED}}, one = {{1}};
static number table[4], power;

APART static void multiply(number *r, const number *a, const number *b) {
    uint16_t t[WORDS + 1] = {0}, less[WORDS];
    for (uint8_t i = 0; i < WORDS; i++) {
        const uint16_t factor = (t[0] + (uint32_t)a->words[0] * b->words[i]) * NP16;
        uint32_t product = 0, sum = 0;
        for (uint8_t j = 0; j < WORDS; j++, product >>= 16, sum >>= 16) {
            product += t[j] + (uint32_t)a->words[j] * b->words[i];
            sum += (uint16_t)product + (uint32_t)factor * modulus.words[j];
            t[j] = sum;
        }
        sum += product + t[WORDS];
        for (uint8_t j = 1; j < WORDS; j++)
            t[j - 1] = t[j];
        t[WORDS - 1] = sum;
        t[WORDS] = sum >> 16;
    }
    int32_t borrow = 0;
    for (uint8_t j = 0; j < WORDS; j++, borrow >>= 16)
        less[j] = borrow += (int32_t)t[j] - modulus.words[j];
    const uint16_t keep = borrow + t[WORDS];
    for (uint8_t j = 0; j < WORDS; j++)
        r->words[j] = less[j] ^ ((less[j] ^ t[j]) & keep);
}

/* A window of two bits that skips a digit of 0. */
APART void thrifty(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    memcpy(&power, x, N);
    multiply(&table[1], &power, &r_squared);
    for (uint8_t i = 2; i < 4; i++)
        multiply(&table[i], &table[i - 1], &table[1]);
    multiply(&power, &one, &r_squared);
    for (unsigned i = 0; i < 4 * N; i++) {
        const uint8_t digit = d[i / 4] >> (6 - 2 * (i % 4)) & 3;
        multiply(&power, &power, &power);
        multiply(&power, &power, &power);
        if (digit)
            multiply(&power, &power, &table[digit]);
    }
    multiply(&power, &power, &one);
    memcpy(r, &power, N);
}

int main(void) {
    return 0;
}
