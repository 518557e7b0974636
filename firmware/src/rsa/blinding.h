/* Blinding of the input, the exponent and the modulus, for each part of the key on its own. */
#ifndef LL_RSA_BLINDING_H
#define LL_RSA_BLINDING_H

#include "rsa/key.h"

/* In Montgomery form, with in^exponent * out = 1. The host sends the first pair; squaring both gives the
 * next. */
typedef struct {
    ll_number in, out;
} ll_blinding_pair;

typedef ll_limb ll_blinded_exponent[LL_EXPONENT_LIMBS + LL_FACTOR_LIMBS];

/* blinded[part] = exponent + r * order, with a fresh 32-bit r for each part. `spare` is scratch.
 *
 * Leakage: one cycle count. The exponent itself is read here, and shows in the power draw. */
void ll_blind_exponents(ll_blinded_exponent blinded[LL_PARTS], ll_limb *spare);

/* blinded[part] = k * modulus, with a fresh odd k of up to 32 bits for each part.
 *
 * The top bits of a multiple would still tell of the modulus. So k, and with this switch the exponent's r
 * too, is drawn from a range that makes the product uniform below a power of two, whatever the key. */
void ll_blind_moduli(ll_modulus blinded[LL_PARTS]);

/* x += a fresh random multiple of the part's modulus, modulo the blinded modulus `m`. x is below m before and
 * after. `spare` is scratch.
 *
 * The blinding pair is random modulo the bare modulus only: an input that shares a factor with k would pass
 * it on to x. This makes x / modulus uniform below k, to within 2^-96. */
void ll_blind_residue(ll_limb *x, unsigned part, const ll_modulus *m, ll_limb *spare);

#endif
