/* More ways to write an exponentiation, called as benchmarks/implementations.py says. The arithmetic is one
   of: (default)  Montgomery products whose rows each multiply and reduce, so that all but the last are alike
     BARRETT    a whole product, and a quotient that is estimated with RECIPROCAL and then corrected
     DIVISION   a whole product, and its remainder by shifting and subtracting */
#include <stdint.h>
#include <string.h>

#define APART __attribute__((noinline, noclone, used))
#define WORDS (N / 2)

typedef union {
    uint8_t bytes[N];
    uint16_t words[WORDS];
} number;

static const number modulus = {{MODULUS}}, one = {{1}};
static number base, power, spare, table[4];

#if defined(BARRETT) || defined(DIVISION)
APART static void product(uint16_t *t, const uint16_t *a, const uint16_t *b, uint8_t size) {
    memset(t, 0, 4 * size);
    for (uint8_t i = 0; i < size; i++) {
        uint32_t sum = 0;
        for (uint8_t j = 0; j < size; j++, sum >>= 16)
            t[i + j] = sum += t[i + j] + (uint32_t)a[j] * b[i];
        t[i + size] = sum;
    }
}

/* Whether t, which has one word more than the modulus, was large enough. */
static uint8_t take_modulus(uint16_t *t) {
    uint16_t less[WORDS + 1];
    int32_t borrow = 0;
    for (uint8_t j = 0; j <= WORDS; j++, borrow >>= 16)
        less[j] = borrow += (int32_t)t[j] - (j < WORDS ? modulus.words[j] : 0);
    if (!borrow)
        memcpy(t, less, sizeof less);
    return !borrow;
}
#endif

#if defined(BARRETT)
APART static void multiply(number *r, const number *a, const number *b) {
    static const union {
        uint8_t bytes[N + 2];
        uint16_t words[WORDS + 1];
    } reciprocal = {{RECIPROCAL}};
    uint16_t t[2 * WORDS], quotient[2 * WORDS + 2], taken[2 * WORDS];
    product(t, a->words, b->words, WORDS);
    product(quotient, t + WORDS - 1, reciprocal.words, WORDS + 1);
    product(taken, quotient + WORDS + 1, modulus.words, WORDS);
    int32_t borrow = 0;
    for (uint8_t j = 0; j <= WORDS; j++, borrow >>= 16)
        t[j] = borrow += (int32_t)t[j] - taken[j];
    while (take_modulus(t))
        ;
    memcpy(r, t, N);
}
#elif defined(DIVISION)
APART static void multiply(number *r, const number *a, const number *b) {
    uint16_t t[2 * WORDS + 1] = {0};
    product(t, a->words, b->words, WORDS);
    for (unsigned i = 0; i < 8 * N; i++) {
        for (uint8_t j = 2 * WORDS; j; j--)
            t[j] = t[j] << 1 | t[j - 1] >> 15;
        t[0] <<= 1;
        take_modulus(t + WORDS);
    }
    memcpy(r, t + WORDS, N);
}
#else
#define MONTGOMERY
static const number r_squared = {{R_SQUARED}};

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
#endif

static void enter(const uint8_t *x) {
    memcpy(&base, x, N);
    power = one;
#ifdef MONTGOMERY
    multiply(&base, &base, &r_squared);
    multiply(&power, &power, &r_squared);
#endif
}

static void leave(uint8_t *r) {
#ifdef MONTGOMERY
    multiply(&power, &power, &one);
#endif
    memcpy(r, &power, N);
}

static uint8_t bit(const uint8_t *d, unsigned from_top) {
    return (uint8_t)(d[from_top / 8] << from_top % 8) >> 7;
}

/* Each byte is shifted out at its top. */
APART void draining(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    enter(x);
    for (uint8_t i = 0; i < N; i++)
        for (uint8_t rest = d[i], left = 8; left--; rest <<= 1) {
            multiply(&power, &power, &power);
            if (rest & 0x80)
                multiply(&power, &power, &base);
        }
    leave(r);
}

/* A flag holds the operations back until the leading 1. */
APART void flagged(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    uint8_t begun = 0;
    enter(x);
    for (unsigned i = 0; i < 8 * N; i++) {
        if (begun)
            multiply(&power, &power, &power);
        if (bit(d, i)) {
            multiply(&power, &power, &base);
            begun = 1;
        }
    }
    leave(r);
}

static void for_zero(void) {
    multiply(&power, &power, &power);
}

static void for_one(void) {
    multiply(&power, &power, &power);
    multiply(&power, &power, &base);
}

/* Through a table of functions, so that a square has two callers. */
APART void dispatched(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    static void (*const volatile passes[2])(void) = {for_zero, for_one};
    enter(x);
    for (unsigned i = 0; i < 8 * N; i++)
        passes[bit(d, i)]();
    leave(r);
}

/* One call and no branch (side-channel atomicity): the bit picks an operand, and holds the count back. */
APART void atomic(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    const number *const operands[2] = {&power, &base};
    uint8_t second = 0;
    enter(x);
    for (unsigned i = 0; i < 8 * N; i += 1 - second) {
        multiply(&power, &power, operands[second]);
        second ^= bit(d, i);
    }
    leave(r);
}

/* Multiply always, and keep the product only for a 1. */
APART void copying(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    enter(x);
    for (unsigned i = 0; i < 8 * N; i++) {
        multiply(&power, &power, &power);
        multiply(&spare, &power, &base);
        if (bit(d, i))
            power = spare;
    }
    leave(r);
}

/* A window of two bits that skips a digit of 0. */
APART void thrifty(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    enter(x);
    table[1] = base;
    for (uint8_t i = 2; i < 4; i++)
        multiply(&table[i], &table[i - 1], &base);
    for (unsigned i = 0; i < 4 * N; i++) {
        const uint8_t digit = d[i / 4] >> (6 - 2 * (i % 4)) & 3;
        multiply(&power, &power, &power);
        multiply(&power, &power, &power);
        if (digit)
            multiply(&power, &power, &table[digit]);
    }
    leave(r);
}

/* A window of two bits whose scan of the table branches, and yet takes one time for all digits. */
APART void scanning(uint8_t *r, const uint8_t *x, const uint8_t *d) {
    enter(x);
    table[0] = power;
    table[1] = base;
    for (uint8_t i = 2; i < 4; i++)
        multiply(&table[i], &table[i - 1], &base);
    for (unsigned i = 0; i < N; i++)
        for (uint8_t rest = d[i], left = 4; left; left--, rest <<= 2) {
            multiply(&power, &power, &power);
            multiply(&power, &power, &power);
            for (volatile uint8_t j = 0; j < 4; j++)
                if (j == rest >> 6)
                    spare = table[j];
            multiply(&power, &power, &spare);
        }
    leave(r);
}

int main(void) {
    return 0;
}
