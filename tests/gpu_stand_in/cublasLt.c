/* cuBLASLt. It offers one algorithm for any product, and that does nothing. */
#include "stand_in.h"

MAKES_HANDLE(cublasLtCreate)
MAKES_HANDLE(cublasLtMatmulPreferenceCreate)
int cublasLtGetProperty(int part, int *value) { *value = version_part(part); return SUCCESS; }
size_t cublasLtGetVersion(void) {
    return VERSION_MAJOR * 10000 + VERSION_MINOR * 100 + VERSION_PATCH;
}

/* A descriptor keeps what is set, by the attribute's number. */

enum { MAX_ATTRIBUTES = 64, MAX_BYTES = 8, INVALID_VALUE = 7 };
typedef char Descriptor[MAX_ATTRIBUTES][MAX_BYTES];

int cublasLtMatmulDescCreate(Descriptor **descriptor) {
    *descriptor = calloc(1, sizeof(Descriptor));
    return SUCCESS;
}

int cublasLtMatmulDescSetAttribute(Descriptor *descriptor, int name, const void *value, size_t bytes) {
    if (name >= MAX_ATTRIBUTES || bytes > MAX_BYTES) return INVALID_VALUE;
    memcpy((*descriptor)[name], value, bytes);
    return SUCCESS;
}
ALIAS(cublasLtMatrixLayoutSetAttribute, cublasLtMatmulDescSetAttribute)

int cublasLtMatmulDescGetAttribute(Descriptor *descriptor, int name, void *value, size_t bytes) {
    if (name >= MAX_ATTRIBUTES || bytes > MAX_BYTES) return INVALID_VALUE;
    memcpy(value, (*descriptor)[name], bytes);
    return SUCCESS;
}
ALIAS(cublasLtMatrixLayoutGetAttribute, cublasLtMatmulDescGetAttribute)

int cublasLtMatrixLayoutCreate(Descriptor **layout, int type) {
    enum { TYPE = 0 };
    cublasLtMatmulDescCreate(layout);
    return cublasLtMatrixLayoutSetAttribute(*layout, TYPE, &type, sizeof type);
}

int cublasLtMatmulAlgoConfigGetAttribute(void *algorithm, int name, void *value, size_t bytes) {
    memset(value, 0, bytes);
    return SUCCESS;
}

ALIAS(cublasLtMatmulAlgoCapGetAttribute, cublasLtMatmulAlgoConfigGetAttribute)

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d,
                                   void *preference, int asked, void *results, int *count) {
    enum { RESULT_BYTES = 96 };
    memset(results, 0, RESULT_BYTES);
    *count = 1;
    return SUCCESS;
}
