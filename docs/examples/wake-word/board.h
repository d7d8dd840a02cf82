/* What the wake word needs of a board. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Waits for the next spectral features. Returns 0 once there are no more. */
int board_read_features(int8_t *features, size_t count);
/* The score is the probability of the wake word, in 256ths. */
void board_report(uint8_t score);

int main(void);
