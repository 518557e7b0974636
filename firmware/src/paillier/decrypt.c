/* Paillier decryption with CRT. Modulo p the message is L(c^(p - 1) mod p^2) / L(g^(p - 1) mod p^2), where L
 * takes the upper digit in base p. config.h holds the variant's switches. */
#include "app/scheme.h"
#include "app/simpleserial.h"
#include "app/trigger.h"
#include "bignum/montgomery.h"
#include "paillier/key.h"
#include "random/random.h"

#define PARTS 2
#define TABLE_ENTRIES (LL_FIXED_WINDOW ? 1 << LL_WINDOW_BITS : 1)
#define SPARES 3

/* The ciphertext, then one residue for each part, then the message. */
static ll_limb value[PARTS * 2 * LL_LIMBS];
#define RESIDUE(part) (value + (part) * 2 * LL_LIMBS)

/* The window table in the core phase; temporaries before and after it. */
static ll_pair slots[TABLE_ENTRIES > SPARES ? TABLE_ENTRIES : SPARES];

/* In Montgomery form, with in^exponent out = 1. Squaring both gives the next. */
static struct {
    ll_pair in, out;
} blinding[PARTS];

/* The order of the group modulo p^2 is twice as long as p - 1, and so is a blinded exponent. */
#define EXPONENT_LIMBS (LL_EXPONENT_BLINDING ? 2 * LL_EXPONENT_LIMBS + LL_FACTOR_LIMBS : LL_EXPONENT_LIMBS)
static ll_limb exponents[PARTS][EXPONENT_LIMBS];

const ll_field ll_fields[LL_FIELDS] = {
    [LL_FIELD_KEY] = LL_KEY_FIELD,
    [LL_FIELD_VALUE] = {value, sizeof value},
#if LL_MESSAGE_BLINDING
    [LL_FIELD_BLINDING] = {blinding, sizeof blinding},
#endif
#if LL_EXPONENT_BLINDING
    [LL_FIELD_SEED] = {&ll_random, sizeof ll_random},
#endif
};

static const ll_modulus *modulus(unsigned part) {
    return ll_paillier_modulus(&ll_key.parts[part].modulus);
}

/* x = the ciphertext in the part's Montgomery form, a quarter at a time. The blinding factor goes in first,
 * so that the bare ciphertext modulo a prime never exists.
 *
 * Which of the pairs of one value a product yields depends on the size of the operands, so a blinded x is
 * made canonical. The last quarter is below p, so the low of x ends below 2p. */
static void enter(ll_limb *x, unsigned part) {
    const ll_modulus *m = modulus(part);
    const ll_limb *factor = LL_VIEW(ll_key.parts[part].conversion);
    if (LL_MESSAGE_BLINDING) {
        ll_pair_mul(slots[SPARES - 1], factor, blinding[part].in, m);
        factor = slots[SPARES - 1];
    }
    ll_pair_scale(x, factor, value, m);
    for (unsigned quarter = 1; quarter < 4; quarter++)
        ll_pair_accumulate(x, factor, value + quarter * LL_LIMBS, m);
    if (LL_MESSAGE_BLINDING)
        ll_pair_canonical(x, m);
}

#if LL_EXPONENT_BLINDING
static void blind_exponent(unsigned part) {
    const ll_limb *exponent = LL_VIEW(ll_key.parts[part].exponent);
    for (unsigned i = 0; i < 2 * LL_EXPONENT_LIMBS; i++)
        exponents[part][i] = i < LL_EXPONENT_LIMBS ? exponent[i] : 0;
    ll_add_random_multiple(exponents[part], LL_VIEW(ll_key.parts[part].order), 2 * LL_EXPONENT_LIMBS,
                           slots[0]);
}
#endif

static void exponentiate(unsigned part) {
    const ll_paillier_part *key = &ll_key.parts[part];
    if (LL_FIXED_WINDOW)
        ll_pair_copy(slots[0], LL_VIEW(key->one));
    const ll_limb *exponent = LL_EXPONENT_BLINDING ? exponents[part] : LL_VIEW(key->exponent);
    if (LL_FIXED_WINDOW)
        ll_power_window(RESIDUE(part), exponent, EXPONENT_LIMBS, slots, modulus(part));
    else
        ll_power_binary(RESIDUE(part), exponent, EXPONENT_LIMBS, slots[0], modulus(part));
}

/* From the part's power to the message modulo its prime, in the low half. */
static void leave(unsigned part) {
    const ll_modulus *m = modulus(part);
    ll_limb *x = RESIDUE(part), *one = slots[0];
    if (LL_MESSAGE_BLINDING) {
        ll_pair_mul(x, x, blinding[part].out, m);
        ll_pair_sqr(blinding[part].in, blinding[part].in, m);
        ll_pair_sqr(blinding[part].out, blinding[part].out, m);
    }
    ll_clear(one);
    one[0] = 1;
    ll_pair_scale(x, x, one, m);
    ll_pair_to_digits(x, m);
    ll_mul_canonical(x, LL_HIGH(x), LL_VIEW(ll_key.parts[part].factor), m);
}

/* Garner: the message's digits in base q are m_q and (m_p - m_q) / q mod p. */
static void recombine(void) {
    const ll_modulus *p = modulus(0);
    for (unsigned part = 0; part < PARTS; part++)
        ll_mul_canonical(slots[part], RESIDUE(part), LL_VIEW(ll_key.coefficient), p);
    ll_mod_sub(LL_HIGH(value), slots[0], slots[1], p);
    ll_copy(value, RESIDUE(1));
    ll_join_digits(value, modulus(1));

    /* The host can fetch these too, and the message modulo q would give q away. */
    ll_clear(RESIDUE(1));
    ll_clear(LL_HIGH(RESIDUE(1)));
}

uint8_t ll_operate(void) {
    for (unsigned part = 0; part < PARTS; part++)
        enter(slots[part], part);
    for (unsigned part = 0; part < PARTS; part++)
        ll_pair_copy(RESIDUE(part), slots[part]);
    if (LL_MESSAGE_BLINDING) /* an unused product overwrites what the input has left in the scratch */
        ll_pair_mul(slots[SPARES - 1], RESIDUE(0), RESIDUE(0), modulus(0));
#if LL_EXPONENT_BLINDING
    for (unsigned part = 0; part < PARTS; part++)
        blind_exponent(part);
#endif

    ll_trigger_mark(LL_MARK_CORE);
    for (unsigned part = 0; part < PARTS; part++)
        exponentiate(part);

    ll_trigger_mark(LL_MARK_UNBLIND);
    for (unsigned part = 0; part < PARTS; part++)
        leave(part);
    recombine();
    return LL_OK;
}
