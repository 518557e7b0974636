/* Arithmetic modulo any odd n below R.
 *
 * Operands and results are any numbers below R in the right residue class; only ll_mod_canonical promises one
 * below n. The result may be any of the operands.
 *
 * Leakage: with LL_SUBTRACTION_BRANCH the final subtraction of a Montgomery step sits behind a branch on the
 * data. Otherwise nothing here branches on a value, though an address may depend on a carry. */
#ifndef LL_MONTGOMERY_H
#define LL_MONTGOMERY_H

#include "bignum/kernel.h"

/* The kernels' `t`. Free between calls. */
extern ll_limb ll_work[LL_WORK_LIMBS];

/* r = a b / R and r = a a / R. If one operand is below n, r is below 2n. */
void ll_mont_mul(ll_limb *r, const ll_limb *a, const ll_limb *b, const ll_modulus *m);
void ll_mont_sqr(ll_limb *r, const ll_limb *a, const ll_modulus *m);

/* r = (low + high R) / R. A null `high` is zero, and then r is at most n. */
void ll_mont_reduce(ll_limb *r, const ll_limb *low, const ll_limb *high, const ll_modulus *m);

/* The final subtraction alone, after ll_redc on ll_work has returned `carry`. */
void ll_mont_finish(ll_limb *r, ll_limb carry, const ll_modulus *m);

/* `bit ? one : zero`, without a branch. */
const ll_limb *ll_pick(ll_limb bit, const ll_limb *one, const ll_limb *zero);

/* Take n off r unless r is below n. That brings it from below 2n to below n. */
void ll_mod_canonical(ll_limb *r, const ll_modulus *m);

/* r = a - b mod n, all three below n. */
void ll_mod_sub(ll_limb *r, const ll_limb *a, const ll_limb *b, const ll_modulus *m);

/* r = |a - b|, as integers. */
void ll_distance(ll_limb *r, const ll_limb *a, const ll_limb *b);

#endif
