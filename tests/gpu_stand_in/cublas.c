/* cuBLAS. Its products do nothing. */
#include "stand_in.h"

MAKES_HANDLE(cublasCreate_v2)
int cublasGetProperty(int part, int *value) { *value = version_part(part); return SUCCESS; }
int cublasGetVersion_v2(void *handle, int *version) {
    *version = VERSION_MAJOR * 10000 + VERSION_MINOR * 100 + VERSION_PATCH;
    return SUCCESS;
}
int cublasGetMathMode(void *handle, int *mode) { *mode = 0; return SUCCESS; }
int cublasGetPointerMode_v2(void *handle, int *mode) { *mode = 0; return SUCCESS; }
int cublasGetStream_v2(void *handle, void **stream) { *stream = NULL; return SUCCESS; }
const char *cublasGetStatusString(void) { return "the stand-in does not have that call"; }
