#include "bignum/pair.h"

#include "bignum/montgomery.h"

#define LOWER ll_work
#define UPPER (ll_work + LL_LIMBS)

/* The terms of a result's `high` add up to cross + (carry + high) R, in the result's own place. */
static ll_limb cross[LL_LIMBS];

__attribute__((weak)) ll_limb ll_redc_with_quotient(ll_limb *t, const ll_modulus *m) {
    ll_double_limb sum = 0;
    for (unsigned i = 0; i < LL_LIMBS; i++) {
        ll_limb digit = (ll_limb)((unsigned)t[i] * m->inverse[0]);
        sum += ll_add_row(t + i, m->n, digit, LL_LIMBS);
        sum += t[LL_LIMBS + i];
        t[i] = digit;
        t[LL_LIMBS + i] = (ll_limb)sum;
        sum >>= LL_LIMB_BITS;
    }
    return (ll_limb)sum;
}

static const ll_limb *small(ll_limb *spare, ll_limb value) {
    ll_clear(spare);
    spare[0] = value;
    return spare;
}

/* Reducing changes `low` by n or not at all, and n is odd. */
static ll_limb was_reduced(ll_limb before, const ll_limb *low) {
    return (before ^ low[0]) & 1;
}

/* Reduce the product of the lows, which is in ll_work, and then the cross terms, whose `high` has the bit
 * `top` above it. Those are below 2 R n, and not zero if n is taken off `low`; so the second reduction ends
 * between 0 and 3n. */
static void reduce(ll_limb *r, ll_limb carry, ll_limb top, const ll_modulus *m) {
    ll_limb *high = LL_HIGH(r);
    ll_limb overflow = ll_redc_with_quotient(ll_work, m), before = UPPER[0];
    carry += ll_add(cross, cross, LOWER);
    ll_mont_finish(r, overflow, m);

    top += ll_add(high, high, small(LOWER, carry));
    LOWER[0] = was_reduced(before, r);
    top -= ll_sub(UPPER, high, LOWER);
    ll_copy(LOWER, cross);
    top += ll_redc(ll_work, m);

    top -= ll_sub(LOWER, UPPER, m->n);
    const ll_limb *rest = ll_pick(top >> (LL_LIMB_BITS - 1), UPPER, LOWER);
    top -= ll_sub(cross, LOWER, m->n);
    ll_copy(high, ll_pick(top >> (LL_LIMB_BITS - 1), rest, cross));
}

void ll_pair_copy(ll_limb *r, const ll_limb *a) {
    ll_copy(r, a);
    ll_copy(LL_HIGH(r), LL_HIGH(a));
}

static void start_cross(ll_limb *r, const ll_limb *high, const ll_limb *low) {
    ll_mul(ll_work, high, low);
    ll_copy(cross, LOWER);
    ll_copy(LL_HIGH(r), UPPER);
}

void ll_pair_mul(ll_limb *r, const ll_limb *a, const ll_limb *b, const ll_modulus *m) {
    start_cross(r, LL_HIGH(a), b);
    ll_mul(ll_work, LL_HIGH(b), a);
    ll_limb carry = ll_add(cross, cross, LOWER), top = ll_add(LL_HIGH(r), LL_HIGH(r), UPPER);
    ll_mul(ll_work, a, b);
    reduce(r, carry, top, m);
}

void ll_pair_sqr(ll_limb *r, const ll_limb *a, const ll_modulus *m) {
    ll_mul(ll_work, LL_HIGH(a), a);
    ll_limb carry = ll_add(cross, LOWER, LOWER), top = ll_add(LL_HIGH(r), UPPER, UPPER);
    ll_sqr(ll_work, a);
    reduce(r, carry, top, m);
}

void ll_pair_scale(ll_limb *r, const ll_limb *a, const ll_limb *number, const ll_modulus *m) {
    start_cross(r, LL_HIGH(a), number);
    ll_mul(ll_work, a, number);
    reduce(r, 0, 0, m);
}

void ll_pair_accumulate(ll_limb *r, const ll_limb *a, const ll_limb *number, const ll_modulus *m) {
    ll_mul(ll_work, LL_HIGH(a), number);
    ll_limb carry = ll_add(cross, LOWER, LL_HIGH(r));
    ll_copy(LL_HIGH(r), UPPER);
    ll_mul(ll_work, a, number);
    ll_limb into_upper = ll_add(LOWER, LOWER, r);
    ll_add(UPPER, UPPER, small(r, into_upper));
    reduce(r, carry, 0, m);
}

void ll_pair_canonical(ll_limb *r, const ll_modulus *m) {
    ll_limb before = r[0];
    ll_mod_canonical(r, m);
    ll_mod_sub(LL_HIGH(r), LL_HIGH(r), small(cross, was_reduced(before, r)), m);
}

void ll_pair_to_digits(ll_limb *r, const ll_modulus *m) {
    ll_limb before = r[0];
    ll_mod_canonical(r, m);
    ll_mod_sub(LL_HIGH(r), small(cross, was_reduced(before, r)), LL_HIGH(r), m);
}

void ll_join_digits(ll_limb *r, const ll_modulus *m) {
    ll_mul(ll_work, LL_HIGH(r), m->n);
    ll_limb carry = ll_add(r, r, LOWER);
    ll_add(LL_HIGH(r), UPPER, small(cross, carry));
}
