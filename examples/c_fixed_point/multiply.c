#include "multiply.h"

static int64_t divide_rounded(int64_t value, int shift, rounding_mode rounding)
{
    const int64_t unit = (int64_t)1 << shift, rest = value & (unit - 1), below = (value - rest) / unit;
    if (rest == 0) return below;
    switch (rounding) {
    case NEAREST_EVEN: return below + (rest + (below & 1) > unit / 2);
    case NEAREST_AWAY: return below + (rest + (value > 0) > unit / 2);
    case NEAREST_UP: return below + (rest >= unit / 2);
    case TOWARD_ZERO: return below + (value < 0);
    case UP: return below + 1;
    case ODD: return below | 1;
    default: return below;
    }
}

int32_t multiply(int32_t first, int32_t second, const multiply_settings *settings)
{
    const int dropped = settings->dropped_bits;
    const int64_t limit = (int64_t)1 << (settings->result_bits - dropped - 1);
    int64_t result = divide_rounded((int64_t)first * second, settings->shift + dropped, settings->rounding);

    if (settings->saturate) {
#ifdef PLANT_FAULT
        /* Off by one. In Q15 that spoils a single pair of operands in 2^32: -1 times -1. */
        if (result > limit) result = limit - 1;
#else
        if (result >= limit) result = limit - 1;
#endif
        if (result < -limit) result = -limit;
    }
    result = ((result + limit) & (2 * limit - 1)) - limit;
    return (int32_t)(result * ((int64_t)1 << dropped));
}
