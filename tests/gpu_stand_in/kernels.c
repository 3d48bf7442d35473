/* The two kernels that the stand-in runs, on the host. Old TensorFlow steers by their results, so
 * with wrong ones, unlike with wrong numbers, Keras cannot go on. */
#include "stand_in.h"

/* Their addresses in the framework, which node.c fills in. */
void *stitch_kernel, *not_kernel;

/* TensorFlow passes up to eight values in the argument itself. */
enum { MAX_INLINE = 8 };
typedef struct { int size, few[MAX_INLINE], *many; } Indices;
typedef struct { int size, *few[MAX_INLINE], **many; } Slices;
typedef struct { unsigned x, y, z; } Dimensions;

/* DynamicStitch on integers, with which the gradient of a mean works out a shape. */
static void stitch(int slice_size, int count, Indices *indices, Slices *slices, int *output) {
    int *index_of = indices->size > MAX_INLINE ? indices->many : indices->few;
    int **slice_at = slices->size > MAX_INLINE ? slices->many : slices->few;
    for (int each = 0; each < count; each++) {
        int index = index_of[each / slice_size];
        if (index >= 0) output[each] = slice_at[index][each % slice_size];
    }
}

/* LogicalNot, with which making a variable asserts that its name is new. Eigen's evaluator starts
 * with the output, and where it keeps the input depends on the release. */
static void logical_not(char **evaluator, int count) {
    enum { MEMORY_TYPE = 2, DEVICE = 2, MAX_WORDS = 16 };
    for (int word = 1, type; word < MAX_WORDS; word++) {
        cuPointerGetAttribute(&type, MEMORY_TYPE, evaluator[word]);
        if (type != DEVICE) continue;
        for (int each = 0; each < count; each++) evaluator[0][each] = !evaluator[word][each];
        return;
    }
}

int cudaLaunchKernel(void *kernel, Dimensions grid, Dimensions block, void **arguments) {
    if (kernel == not_kernel) logical_not(arguments[0], *(int *)arguments[1]);
    if (kernel == stitch_kernel) {
        stitch(*(int *)arguments[0], *(int *)arguments[1], arguments[2], arguments[3],
               *(int **)arguments[4]);
    }
    return SUCCESS;
}
