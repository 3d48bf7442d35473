/* cuSOLVER, for the QR decomposition with which Keras starts an LSTM's weights. It does nothing. */
#include "stand_in.h"

enum { WORKSPACE = 1024 };

MAKES_HANDLE(cusolverDnCreate)
MAKES_HANDLE(cusolverDnCreateParams)
int cusolverGetProperty(int part, int *value) { *value = version_part(part); return SUCCESS; }
int cusolverGetVersion(int *version) {
    *version = VERSION_MAJOR * 1000 + VERSION_MINOR * 100 + VERSION_PATCH;
    return SUCCESS;
}

int cusolverDnSgeqrf_bufferSize(void *handle, int m, int n, void *a, int lda, int *count) {
    *count = WORKSPACE;
    return SUCCESS;
}
int cusolverDnSorgqr_bufferSize(void *handle, int m, int n, int k, void *a, int lda, void *tau,
                                int *count) {
    *count = WORKSPACE;
    return SUCCESS;
}
int cusolverDnXgeqrf_bufferSize(void *handle, void *params, int64_t m, int64_t n, int a_type, void *a,
                                int64_t lda, int tau_type, void *tau, int compute_type,
                                size_t *device_bytes, size_t *host_bytes) {
    *device_bytes = *host_bytes = WORKSPACE;
    return SUCCESS;
}
