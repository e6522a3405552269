/* Runs the kernel on the cases of `refmodel export --format c`, and checks each result with no Python. */
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"
#include "multiply.h"

static const char *const ROUNDING_NAMES[ROUNDING_COUNT] = {
    "nearest_even", "nearest_away", "nearest_up", "toward_zero", "up", "down", "odd",
};

static int32_t load(const refmodel_format *format, const void *array, size_t index)
{
    const size_t size = refmodel_element_size(format);
    if (size == 1) return ((const int8_t *)array)[index];
    return size == 2 ? ((const int16_t *)array)[index] : ((const int32_t *)array)[index];
}

static void store(const refmodel_format *format, void *array, size_t index, int32_t value)
{
    const size_t size = refmodel_element_size(format);
    if (size == 1) ((int8_t *)array)[index] = (int8_t)value;
    else if (size == 2) ((int16_t *)array)[index] = (int16_t)value;
    else ((int32_t *)array)[index] = value;
}

/* The element of an input that is broadcast to an element of the output. */
static int32_t operand(const refmodel_tensor *input, const refmodel_tensor *output, size_t index)
{
    size_t position = 0, stride = 1;
    for (size_t axis = output->rank; axis-- > 0; index /= output->shape[axis]) {
        position += index % output->shape[axis] % input->shape[axis] * stride;
        stride *= input->shape[axis];
    }
    return load(&input->format, input->data, position);
}

static int is_narrow(const refmodel_tensor *tensor)
{
    return tensor->format.is_signed && tensor->format.bits <= 32;
}

/* Fills in the settings, and says whether the kernel offers the case. */
static int configure(const refmodel_case *test, multiply_settings *settings)
{
    if (strcmp(test->op, "fixed_multiply") != 0 || test->expected_error) return 0;
    const refmodel_tensor *first = &test->inputs[0], *second = &test->inputs[1], *output = &test->outputs[0].tensor;
    settings->shift = first->format.fraction_bits + second->format.fraction_bits - output->format.fraction_bits;
    settings->result_bits = output->format.bits;
    settings->dropped_bits = (int)refmodel_find_attribute(test, "dropped_bits")->integer;
    settings->saturate = strcmp(refmodel_find_attribute(test, "overflow")->text, "saturate") == 0;
    for (int mode = 0; mode < ROUNDING_COUNT; mode++)
        if (strcmp(refmodel_find_attribute(test, "rounding")->text, ROUNDING_NAMES[mode]) == 0)
            settings->rounding = (rounding_mode)mode;
    return is_narrow(first) && is_narrow(second) && is_narrow(output) && settings->shift >= 0 &&
           settings->shift + settings->dropped_bits <= 62;
}

static int passes(const refmodel_case *test, const multiply_settings *settings)
{
    const refmodel_output *output = &test->outputs[0];
    const refmodel_tensor *tensor = &output->tensor;
    void *results = calloc(tensor->count, refmodel_element_size(&tensor->format));
    int reported = 0;
    if (!results) abort();

    for (size_t i = 0; i < tensor->count; i++) {
        const int32_t first = operand(&test->inputs[0], tensor, i), second = operand(&test->inputs[1], tensor, i);
        const int32_t result = multiply(first, second, settings);
        store(&tensor->format, results, i, result);
        if (!refmodel_check_element(&tensor->format, &output->range, results, i) && !reported++)
            printf("FAIL %s: %ld * %ld gave %ld, not %ld\n", test->id, (long)first, (long)second, (long)result,
                   (long)load(&tensor->format, output->expected, i));
    }
    const int passed = refmodel_passes(output, results);
    free(results);
    return passed;
}

int main(void)
{
    int passed = 0, failed = 0;
    for (int i = 0; i < REFMODEL_CASE_COUNT; i++) {
        multiply_settings settings = {0};
        if (!configure(refmodel_cases[i], &settings)) continue;
        if (passes(refmodel_cases[i], &settings)) passed++;
        else failed++;
    }
    printf("%d passed, %d failed, %d not offered\n", passed, failed, REFMODEL_CASE_COUNT - passed - failed);
    return failed || !passed;
}
