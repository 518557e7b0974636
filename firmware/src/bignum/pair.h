/* Montgomery arithmetic modulo n^2, with kernels of the size of n.
 *
 * A pair (low, high) stands for low - high n, with `low` below R and `high` below n. If reducing the product
 * of two lows takes the quotient q, so that a.low b.low + q n = c R, then modulo n^2
 *
 *     a b / R = c - n (a.low b.high + a.high b.low + q) / R.
 *
 * That is three products and two reductions, each a quarter of the work that it would be modulo n^2 itself.
 * A result may be the first operand, and no other.
 *
 * Leakage: as in montgomery.h. The final subtraction of `low` is the variant's; `high` never branches. */
#ifndef LL_PAIR_H
#define LL_PAIR_H

#include "bignum/kernel.h"

typedef ll_limb ll_pair[2 * LL_LIMBS];

#define LL_HIGH(pair) ((pair) + LL_LIMBS)

/* As ll_redc, and it leaves q in the lower half of t. Assembly may replace it. */
ll_limb ll_redc_with_quotient(ll_limb *t, const ll_modulus *m);

void ll_pair_copy(ll_limb *r, const ll_limb *a);

/* r = a b / R and r = a a / R. If one operand's low is below n, r's is below 2n. */
void ll_pair_mul(ll_limb *r, const ll_limb *a, const ll_limb *b, const ll_modulus *m);
void ll_pair_sqr(ll_limb *r, const ll_limb *a, const ll_modulus *m);

/* r = a number / R, for any number below R: one product less. */
void ll_pair_scale(ll_limb *r, const ll_limb *a, const ll_limb *number, const ll_modulus *m);

/* r = (r + a number) / R. Here r is not a. */
void ll_pair_accumulate(ll_limb *r, const ll_limb *a, const ll_limb *number, const ll_modulus *m);

/* From a pair whose low is below 2n to the only one of the same value whose low is below n. */
void ll_pair_canonical(ll_limb *r, const ll_modulus *m);

/* From a pair whose low is below 2n to the two digits of its value in base n. */
void ll_pair_to_digits(ll_limb *r, const ll_modulus *m);

/* From two digits in base n to the double-length number low + high n. */
void ll_join_digits(ll_limb *r, const ll_modulus *m);

#endif
