/* The one kernel that the stand-in runs: TensorFlow's DynamicStitch on integers.
 *
 * In old releases, the gradient of a mean works out a tensor's shape with it on the GPU. With a
 * wrong shape there, unlike a wrong number, Keras cannot go on.
 */
#include "stand_in.h"

/* TensorFlow passes up to eight values in the argument itself. */
enum { MAX_INLINE = 8 };
typedef struct { int size, few[MAX_INLINE], *many; } Indices;
typedef struct { int size, *few[MAX_INLINE], **many; } Slices;
typedef struct { unsigned x, y, z; } Dimensions;

/* The kernel's address in the framework, which node.c finds. */
void *stitch_kernel;

int cudaLaunchKernel(void *kernel, Dimensions grid, Dimensions block, void **arguments) {
    if (kernel != stitch_kernel) return SUCCESS;
    int slice_size = *(int *)arguments[0], count = *(int *)arguments[1];
    Indices *indices = arguments[2];
    Slices *slices = arguments[3];
    int *output = *(int **)arguments[4];
    for (int each = 0; each < count; each++) {
        int index = (indices->size > MAX_INLINE ? indices->many : indices->few)[each / slice_size];
        if (index < 0) continue;
        output[each] = (slices->size > MAX_INLINE ? slices->many : slices->few)[index][each % slice_size];
    }
    return SUCCESS;
}
