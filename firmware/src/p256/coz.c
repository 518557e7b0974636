#include "p256/coz.h"

/* The third point of the line through `on`, mirrored. Its x is slope^2 - x_sum. `r` is not `on`. */
static void intersect(ll_point *r, const ll_point *on, const ll_fe slope, const ll_fe x_sum) {
    ll_fe_sqr(r->y, slope);
    ll_fe_sub(r->x, r->y, x_sum);
    ll_fe_sub(r->y, on->x, r->x);
    ll_fe_mul(r->y, r->y, slope);
    ll_fe_sub(r->y, r->y, on->y);
}

void ll_coz_start(ll_point *p, ll_point *twice) {
    const ll_point *base = &ll_curve.base;
    ll_limb *slope = ll_fe_spare[1], *t = ll_fe_spare[2];

    ll_fe_sqr(t, base->x);
    ll_fe_add(slope, t, t);
    ll_fe_add(slope, slope, t);

    /* 3x^2 and a have the same power of Z, so for a small x one is a small multiple of the other, and the
     * carries of their sum would show it. y has another power of Z, and keeps them apart. */
    if (LL_MESSAGE_BLINDING)
        ll_fe_add(slope, slope, base->y);
    ll_fe_add(slope, slope, ll_curve.a);
    if (LL_MESSAGE_BLINDING)
        ll_fe_sub(slope, slope, base->y);

    ll_copy(p->x, base->x);
    ll_copy(p->y, base->y);
    ll_fe_add(t, p->y, p->y);
    ll_point_scale(p->x, p->y, t);
    ll_fe_add(t, p->x, p->x);
    intersect(twice, p, slope, t);
}

void ll_coz_difference(ll_point *difference, const ll_point *p, const ll_point *q) {
    ll_fe_sub(difference->x, q->x, p->x);
    ll_fe_sub(difference->y, q->y, p->y);
}

/* Bring p to the new Z, which is the old one times `run`. q's x becomes the sum of both x at that Z. */
static void advance(ll_point *p, ll_point *q, const ll_fe run) {
    ll_limb *t = q->y;
    ll_fe_sqr(t, run);
    ll_fe_mul(p->x, p->x, t);
    ll_fe_mul(q->x, q->x, t);
    ll_fe_sub(t, q->x, p->x); /* run^3 */
    ll_fe_mul(p->y, p->y, t);
    ll_fe_add(q->x, q->x, p->x);
}

void ll_coz_add(ll_point *p, ll_point *q, const ll_point *difference) {
    advance(p, q, difference->x);
    intersect(q, p, difference->y, q->x);
}

void ll_coz_add_conjugate(ll_point *p, ll_point *q) {
    ll_limb *t = ll_fe_spare[0], *rise = ll_fe_spare[1], *fall = ll_fe_spare[2], *x = ll_fe_spare[3];

    ll_fe_sub(t, q->x, p->x);
    ll_fe_sub(rise, q->y, p->y);
    ll_fe_add(fall, q->y, p->y); /* minus the slope toward -q */
    advance(p, q, t);

    ll_fe_sqr(x, fall);
    ll_fe_sub(x, x, q->x);
    intersect(q, p, rise, q->x);

    ll_fe_sub(t, x, p->x);
    ll_fe_mul(t, t, fall);
    ll_fe_sub(p->y, t, p->y);
    ll_copy(p->x, x);
}
