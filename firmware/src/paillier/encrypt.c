/* Paillier encryption: g^message nonce^n mod n^2. config.h holds the variant's switches. */
#include "app/scheme.h"
#include "app/simpleserial.h"
#include "app/trigger.h"
#include "bignum/montgomery.h"
#include "paillier/nonce.h"
#include "random/random.h"

/* The message and the nonce, then the running product, then the ciphertext. */
static ll_pair value;

static ll_limb message[LL_LIMBS + LL_FACTOR_LIMBS];

/* In Montgomery form, with in^n out = 1 mod n^2. Only `in` mod n matters. Squaring both gives the next. */
static struct {
    ll_number in;
    ll_pair out;
} blinding;

const ll_field ll_fields[LL_FIELDS] = {
    [LL_FIELD_KEY] = LL_KEY_FIELD,
    [LL_FIELD_VALUE] = {value, sizeof value},
#if LL_MESSAGE_BLINDING
    [LL_FIELD_BLINDING] = {&blinding, sizeof blinding},
#endif
#if LL_EXPONENT_BLINDING
    [LL_FIELD_SEED] = {&ll_random, sizeof ll_random},
#endif
};

static uint8_t key_byte(const uint8_t *address) {
    return LL_KEY_IS_MAPPED ? *address : hal_flash_byte(address);
}

/* Move the bit at `position` into the bottom of `digit`, from the byte that holds it. */
static uint8_t shift_in(uint8_t digit, uint8_t byte, unsigned position) {
    return (uint8_t)(digit + digit + ((byte >> (position % 8)) & 1));
}

#if LL_EXPONENT_BLINDING
/* The order of g is unknown here, but g^(m + k n) (r / g^k)^n is the same ciphertext. */
static void blind_exponent(ll_limb *nonce, const ll_modulus *m) {
    ll_limb *k = LL_SLOT(1), *power = LL_SLOT(2), *one = value, *base = LL_HIGH(value);
    ll_add_random_multiple(message, m->n, LL_EXPONENT_LIMBS, k);

    ll_pair_copy(value, LL_VIEW(ll_key.powers[0]));
    ll_copy(base, LL_VIEW(ll_key.inverse_of_g));
    ll_copy(power, one);
    for (unsigned bit = LL_FACTOR_LIMBS * LL_LIMB_BITS; bit-- > 0;) {
        ll_mont_sqr(power, power, m);
        ll_mont_mul(power, power, ll_pick(shift_in(0, ((const uint8_t *)k)[bit / 8], bit), base, one), m);
    }
    ll_mul_canonical(nonce, nonce, power, m);
}
#endif

/* From 1, value = nonce^n, short of ll_nonce_finish. With the message, g^message shares the squarings.
 *
 * Leakage: one sequence of operations. Each digit of the message is the address of a power of g. */
static void run_windows(int with_message, int is_core, const ll_modulus *m) {
    uint8_t of_n = 0, of_message = 0;
    for (unsigned bit = LL_MESSAGE_LIMBS * LL_LIMB_BITS; bit-- > 0;) {
        if (is_core && bit % LL_WINDOW_BITS == LL_WINDOW_BITS - 1)
            ll_trigger_iteration();
        ll_pair_sqr(value, value, m);

        of_n = shift_in(of_n, key_byte(&ll_key.exponent[bit / 8]), bit);
        if (bit % LL_NONCE_WINDOW_BITS == 0) {
            ll_nonce_multiply(value, of_n, m);
            of_n = 0;
        }
        if (LL_FIXED_WINDOW && with_message) {
            of_message = shift_in(of_message, ((const uint8_t *)message)[bit / 8], bit);
            if (bit % LL_WINDOW_BITS == 0) {
                ll_pair_mul(value, value, LL_VIEW(ll_key.powers[of_message]), m);
                of_message = 0;
            }
        }
    }
}

/* value *= g^message, in a loop that has the core phase to itself.
 *
 * Leakage: its squares and multiplications spell out the message. */
static void multiply_by_power(const ll_modulus *m) {
    ll_limb *power = LL_SLOT(0), any_bit = 0;
    for (unsigned i = 0; i < LL_MESSAGE_LIMBS; i++)
        any_bit |= message[i];
    ll_pair_copy(power, LL_VIEW(ll_key.powers[any_bit != 0]));

    ll_trigger_mark(LL_MARK_CORE);
    if (any_bit)
        ll_power_binary(power, message, LL_MESSAGE_LIMBS, LL_SLOT(2), m);
    ll_trigger_mark(LL_MARK_UNBLIND);
    ll_pair_mul(value, value, power, m);
}

/* value *= (1 + n)^message, which is 1 + message n. */
static void take_short_cut(const ll_modulus *m) {
    ll_mul_canonical(message, message, LL_VIEW(ll_key.conversion), m);
    ll_mul_canonical(message, message, value, m);
    ll_mod_sub(LL_HIGH(value), LL_HIGH(value), message, m);
}

uint8_t ll_operate(void) {
    const ll_modulus *m = ll_paillier_modulus(&ll_key.modulus);
    const int short_cut = key_byte(ll_key.takes_short_cut), apart = !LL_FIXED_WINDOW && !short_cut;
    ll_limb *nonce = LL_SLOT(0);
    ll_copy(message, value);
    ll_copy(nonce, LL_HIGH(value));
    if (LL_MESSAGE_BLINDING) /* below n, or the size of the product would tell of the nonce's */
        ll_mul_canonical(nonce, nonce, blinding.in, m);
#if LL_EXPONENT_BLINDING
    if (!short_cut)
        blind_exponent(nonce, m);
#endif
    ll_nonce_table(m);
    ll_pair_copy(value, LL_VIEW(ll_key.powers[0]));

    if (!apart)
        ll_trigger_mark(LL_MARK_CORE);
    run_windows(!short_cut, !apart, m);
    if (!apart)
        ll_trigger_mark(LL_MARK_UNBLIND);
    ll_nonce_finish(value, m);
    if (apart)
        multiply_by_power(m);
    if (short_cut)
        take_short_cut(m);

    if (LL_MESSAGE_BLINDING) {
        ll_pair_mul(value, value, blinding.out, m);
        ll_mont_sqr(blinding.in, blinding.in, m);
        ll_pair_sqr(blinding.out, blinding.out, m);
    }
    ll_pair_mul(value, value, LL_VIEW(ll_key.scale), m);
    ll_pair_to_digits(value, m);
    ll_join_digits(value, m);
    return LL_OK;
}
