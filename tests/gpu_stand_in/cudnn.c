/* cuDNN 7 to 9. It keeps descriptors and works out sizes as cuDNN does, and computes nothing. */
#include "stand_in.h"

enum { MAX_RANK = 8, SCRATCH_BYTES = 1024, BAD_PARAM = VERSION_MAJOR >= 9 ? 2000 : 3 };

size_t cudnnGetVersion(void) {
    return VERSION_MAJOR * (VERSION_MAJOR >= 9 ? 10000 : 1000) + VERSION_MINOR * 100 + VERSION_PATCH;
}
int cudnnGetProperty(int part, int *value) { *value = version_part(part); return SUCCESS; }
const char *cudnnGetErrorString(int status) {
    return status == BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "the stand-in does not have that call";
}
void cudnnGetLastErrorString(char *message) { *message = '\0'; }
int cudnnGetStream(void *handle, void **stream) { *stream = NULL; return SUCCESS; }

MAKES_HANDLE(cudnnCreate)
MAKES_HANDLE(cudnnCreateTensorDescriptor)
MAKES_HANDLE(cudnnCreateFilterDescriptor)
MAKES_HANDLE(cudnnCreateConvolutionDescriptor)
MAKES_HANDLE(cudnnCreateActivationDescriptor)
MAKES_HANDLE(cudnnCreateDropoutDescriptor)
MAKES_HANDLE(cudnnCreateRNNDescriptor)
MAKES_HANDLE(cudnnCreateRNNDataDescriptor)

/* Tensors and filters */

typedef struct { int type, rank, sizes[MAX_RANK]; } Tensor;

int cudnnSetTensorNdDescriptor(Tensor *tensor, int type, int rank, const int *sizes) {
    if (rank > MAX_RANK) return BAD_PARAM;
    tensor->type = type;
    tensor->rank = rank;
    memcpy(tensor->sizes, sizes, rank * sizeof *sizes);
    return SUCCESS;
}
int cudnnSetFilterNdDescriptor(Tensor *filter, int type, int format, int rank, const int *sizes) {
    return cudnnSetTensorNdDescriptor(filter, type, rank, sizes);
}
int cudnnGetTensorNdDescriptor(const Tensor *tensor, int asked, int *type, int *rank, int *sizes,
                               int *strides) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int axis = tensor->rank - 1, stride = 1; axis >= 0; stride *= tensor->sizes[axis--]) {
        if (axis < asked) sizes[axis] = tensor->sizes[axis];
        if (axis < asked && strides) strides[axis] = stride;
    }
    return SUCCESS;
}
int cudnnGetFilterNdDescriptor(const Tensor *filter, int asked, int *type, int *format, int *rank,
                               int *sizes) {
    *format = 0;
    return cudnnGetTensorNdDescriptor(filter, asked, type, rank, sizes, NULL);
}

/* Convolutions, by the calls that came before the graph API */

int cudnnSetConvolutionMathType(int *convolution, int type) { *convolution = type; return SUCCESS; }
int cudnnGetConvolutionMathType(int *convolution, int *type) { *type = *convolution; return SUCCESS; }

#define NEEDS_NO_WORKSPACE(name)                                                                   \
    int name(void *handle, void *a, void *b, void *c, void *d, int algorithm, size_t *bytes) {     \
        *bytes = 0;                                                                                \
        return SUCCESS;                                                                            \
    }
NEEDS_NO_WORKSPACE(cudnnGetConvolutionForwardWorkspaceSize)
NEEDS_NO_WORKSPACE(cudnnGetConvolutionBackwardDataWorkspaceSize)
NEEDS_NO_WORKSPACE(cudnnGetConvolutionBackwardFilterWorkspaceSize)

int cudnnGetConvolutionForwardAlgorithm(void *handle, void *a, void *b, void *c, void *d,
                                        int preference, size_t limit, int *algorithm) {
    *algorithm = 0;
    return SUCCESS;
}
ALIAS(cudnnGetConvolutionBackwardDataAlgorithm, cudnnGetConvolutionForwardAlgorithm)
ALIAS(cudnnGetConvolutionBackwardFilterAlgorithm, cudnnGetConvolutionForwardAlgorithm)

int cudnnGetConvolutionForwardAlgorithm_v7(void *handle, void *a, void *b, void *c, void *d,
                                           int asked, int *count, void *results) {
    enum { RESULT_BYTES = 48 };
    memset(results, 0, RESULT_BYTES * asked);
    *count = 1;
    return SUCCESS;
}
ALIAS(cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnGetConvolutionForwardAlgorithm_v7)
ALIAS(cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnGetConvolutionForwardAlgorithm_v7)

/* Recurrent networks: a single LSTM layer in floats, which is all that the smoke training has */

enum { LSTM = 2, GATES = 4 };
typedef struct { int inputs, units; } Rnn;

static size_t weight_bytes(int inputs, int units) {
    return sizeof(float) * GATES * units * (inputs + units + 2);
}

/* The weights are the input's matrices, the recurrent ones, then a bias for each of the eight. */
static void locate(int inputs, int units, int layer, float *weights, int is_bias, Tensor *shape,
                   void **address) {
    int columns = layer < GATES ? inputs : units;
    size_t offset = layer < GATES ? layer * inputs : GATES * inputs + (layer - GATES) * units;
    if (is_bias) offset = GATES * (inputs + units) + layer;
    *address = weights + offset * units;
    *shape = (Tensor){.rank = 3, .sizes = {1, units, is_bias ? 1 : columns}};
}

int cudnnSetRNNDescriptor_v6(void *handle, Rnn *rnn, int units, int layers, void *dropout,
                             int input_mode, int direction, int cell) {
    rnn->units = units;
    return cell == LSTM && layers == 1 && !direction ? SUCCESS : BAD_PARAM;
}
ALIAS(cudnnSetRNNDescriptor, cudnnSetRNNDescriptor_v6)

int cudnnSetRNNDescriptor_v8(Rnn *rnn, int algorithm, int cell, int bias_mode, int direction,
                             int input_mode, int type, int precision, int math, int inputs,
                             int units, int projection, int layers) {
    *rnn = (Rnn){inputs, units};
    return cell == LSTM && layers == 1 && !direction ? SUCCESS : BAD_PARAM;
}

int cudnnGetRNNDescriptor_v6(void *handle, const Rnn *rnn, int *units) {
    *units = rnn->units;
    return SUCCESS;
}
ALIAS(cudnnGetRNNDescriptor, cudnnGetRNNDescriptor_v6)

int cudnnGetRNNDescriptor_v8(const Rnn *rnn, int *algorithm, int *cell, int *bias_mode,
                             int *direction, int *input_mode, int *type, int *precision, int *math,
                             int *inputs, int *units, int *projection) {
    if (units) *units = rnn->units;
    if (projection) *projection = rnn->units;
    return SUCCESS;
}
int cudnnGetRNNProjectionLayers(void *handle, const Rnn *rnn, int *recurrent, int *output) {
    *recurrent = rnn->units;
    *output = 0;
    return SUCCESS;
}

int cudnnGetRNNParamsSize(void *handle, const Rnn *rnn, const Tensor *input, size_t *bytes) {
    *bytes = weight_bytes(input->sizes[1], rnn->units);
    return SUCCESS;
}
int cudnnGetRNNWeightSpaceSize(void *handle, const Rnn *rnn, size_t *bytes) {
    *bytes = weight_bytes(rnn->inputs, rnn->units);
    return SUCCESS;
}

int cudnnGetRNNLinLayerMatrixParams(void *handle, const Rnn *rnn, int index, const Tensor *input,
                                    void *filter, void *weights, int layer, Tensor *shape,
                                    void **address) {
    locate(input->sizes[1], rnn->units, layer, weights, 0, shape, address);
    return SUCCESS;
}
int cudnnGetRNNLinLayerBiasParams(void *handle, const Rnn *rnn, int index, const Tensor *input,
                                  void *filter, void *weights, int layer, Tensor *shape,
                                  void **address) {
    locate(input->sizes[1], rnn->units, layer, weights, 1, shape, address);
    return SUCCESS;
}
int cudnnGetRNNWeightParams(void *handle, const Rnn *rnn, int index, size_t bytes, void *weights,
                            int layer, Tensor *matrix_shape, void **matrix, Tensor *bias_shape,
                            void **bias) {
    void *unused;
    if (matrix_shape) {
        locate(rnn->inputs, rnn->units, layer, weights, 0, matrix_shape, matrix ? matrix : &unused);
    }
    if (bias_shape) {
        locate(rnn->inputs, rnn->units, layer, weights, 1, bias_shape, bias ? bias : &unused);
    }
    return SUCCESS;
}

int cudnnGetRNNWorkspaceSize(void *handle, void *rnn, int steps, void *inputs, size_t *bytes) {
    *bytes = SCRATCH_BYTES;
    return SUCCESS;
}
ALIAS(cudnnGetRNNTrainingReserveSize, cudnnGetRNNWorkspaceSize)

int cudnnGetRNNTempSpaceSizes(void *handle, void *rnn, int mode, void *inputs, size_t *work,
                              size_t *reserve) {
    if (work) *work = SCRATCH_BYTES;
    if (reserve) *reserve = SCRATCH_BYTES;
    return SUCCESS;
}
int cudnnDropoutGetStatesSize(void *handle, size_t *bytes) { *bytes = SCRATCH_BYTES; return SUCCESS; }

/* The graph API. A descriptor keeps what is set, and one engine runs any graph. */

enum { MAX_ATTRIBUTES = 40, TYPE_DESCRIPTOR = 15, TYPE_CHAR = 24 };
enum {
    HEURISTIC_RESULTS = 202, CONFIG_ENGINE = 300, CONFIG_WORKSPACE = 303, CONFIG_SHARED_MEMORY = 304,
    PLAN_WORKSPACE = 402, PLAN_JSON = 405, GRAPH_ENGINE_COUNT = 802, ENGINE_INDEX = 1301,
};
typedef struct { int name; int64_t count; void *values; } Attribute;
typedef struct { int count; Attribute attributes[MAX_ATTRIBUTES]; } Descriptor;

/* By cudnnBackendAttributeType_t. The rest are enumerations. */
static size_t size_of(int type) {
    switch (type) {
    case 2: case TYPE_CHAR: return 1;
    case 0: case 3: case 5: case 6: case TYPE_DESCRIPTOR: return 8;
    case 26: return 16;
    default: return 4;
    }
}

int cudnnBackendCreateDescriptor(int kind, Descriptor **descriptor) {
    *descriptor = calloc(1, sizeof(Descriptor));
    return SUCCESS;
}

int cudnnBackendSetAttribute(Descriptor *descriptor, int name, int type, int64_t count,
                             const void *values) {
    if (descriptor->count == MAX_ATTRIBUTES) return BAD_PARAM;
    size_t bytes = count * size_of(type);
    descriptor->attributes[descriptor->count++] =
        (Attribute){name, count, memcpy(malloc(bytes), values, bytes)};
    return SUCCESS;
}

int cudnnBackendGetAttribute(const Descriptor *descriptor, int name, int type, int64_t asked,
                             int64_t *count, void *values) {
    static int64_t zero = 0, one = 1;
    Attribute found = {name, 0, NULL};
    if (name == HEURISTIC_RESULTS || name == CONFIG_ENGINE) found.count = 1;
    if (name == GRAPH_ENGINE_COUNT) found = (Attribute){name, 1, &one};
    if (name == PLAN_JSON) found = (Attribute){name, 3, "{}"};
    if (name == ENGINE_INDEX || name == PLAN_WORKSPACE || name == CONFIG_WORKSPACE ||
        name == CONFIG_SHARED_MEMORY) {
        found = (Attribute){name, 1, &zero};
    }
    for (int each = 0; each < descriptor->count; each++) {
        if (descriptor->attributes[each].name == name) found = descriptor->attributes[each];
    }
    if (count) *count = found.count;
    /* Descriptors are the caller's own, to be filled in. */
    for (int64_t each = 0; values && found.values && each < asked && each < found.count; each++) {
        size_t size = size_of(type);
        if (type == TYPE_DESCRIPTOR) {
            *((Descriptor **)values)[each] = *((Descriptor **)found.values)[each];
        } else {
            memcpy((char *)values + each * size, (char *)found.values + each * size, size);
        }
    }
    return SUCCESS;
}
