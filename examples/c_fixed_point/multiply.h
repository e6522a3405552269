/* The kernel under test: a fixed-point product for signed formats of up to 32 bits. */
#ifndef MULTIPLY_H
#define MULTIPLY_H

#include <stdint.h>

typedef enum { NEAREST_EVEN, NEAREST_AWAY, NEAREST_UP, TOWARD_ZERO, UP, DOWN, ODD, ROUNDING_COUNT } rounding_mode;

typedef struct {
    int shift;        /* The operands' fraction bits, less the result's: 0 to 62. */
    int result_bits;
    int dropped_bits; /* Low bits of the result that stay zero. */
    rounding_mode rounding;
    int saturate;
} multiply_settings;

int32_t multiply(int32_t first, int32_t second, const multiply_settings *settings);

#endif
