/* Swaps a key's mask, and has it bare in between. */
void remask(unsigned char *key, const unsigned char *old_mask, const unsigned char *new_mask) {
    for (unsigned char i = 0; i < 4; i++)
        key[i] ^= old_mask[i];
    for (unsigned char i = 0; i < 4; i++)
        key[i] ^= new_mask[i];
}

/* Takes longer for each bit that is set. */
int count(const unsigned char *secret, unsigned char start, int step) {
    volatile int total = start;
    for (unsigned char bits = *secret; bits; bits &= bits - 1)
        total += step;
    return total;
}

int main(void) {
    return 0;
}
