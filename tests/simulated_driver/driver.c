/* A stand-in for libcuda.so.1 and libnvidia-ml.so.1. It lists GPUs and can run nothing.
 *
 * SIMULATED_GPU_NAME, _ARCHITECTURE, _COUNT, _DRIVER, _CUDA and _INIT_ERROR say what it reports.
 * Built with CONTEXTS it also has the calls for a context, and _CONTEXT_ERROR, _MEMORY_ERROR and
 * _FREE_MIB. With _LOST, the GPU of that number does not tell even its capability.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *text(const char *name, const char *usual) {
    return getenv(name) ? getenv(name) : usual;
}
static int architecture(void) { return atoi(text("SIMULATED_GPU_ARCHITECTURE", "70")); }

static int count(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int present = atoi(text("SIMULATED_GPU_COUNT", "1")), listed = 0;
    if (!visible) return present;
    /* As the real driver does, stop at the first entry that names no device. */
    while (*visible >= '0' && *visible <= '9' && atoi(visible) < present) {
        listed++;
        visible += strcspn(visible, ",");
        visible += *visible == ',';
    }
    return listed;
}

int cuInit(unsigned flags) {
    int error = atoi(text("SIMULATED_GPU_INIT_ERROR", "0"));
    return error ? error : count() ? 0 : 100;
}
int cuDriverGetVersion(int *version) {
    *version = atoi(text("SIMULATED_GPU_CUDA", "12090"));
    return 0;
}
int cuDeviceGetCount(int *devices) { *devices = count(); return 0; }
int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal == atoi(text("SIMULATED_GPU_LOST", "-1")) ? 999 : 0;
}
int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "%s", text("SIMULATED_GPU_NAME", "Simulated V100"));
    return 0;
}
int cuDeviceGetPCIBusId(char *id, int size, int device) {
    snprintf(id, size, "0000:%02x:00.0", device + 1);
    return 0;
}
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 16ul << 30; return 0; }
int cuDeviceComputeCapability(int *major, int *minor, int device) {
    *major = architecture() / 10;
    *minor = architecture() % 10;
    return 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76 };
    *value = attribute == MAJOR ? architecture() / 10
           : attribute == MINOR ? architecture() % 10
           : attribute == MULTIPROCESSORS ? 80 : 1024;
    return 0;
}
#ifdef CONTEXTS
int cuCtxCreate_v2(void **context, unsigned flags, int device) {
    return atoi(text("SIMULATED_GPU_CONTEXT_ERROR", "0"));
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    cuDeviceTotalMem_v2(total, 0);
    *free = (size_t)atoi(text("SIMULATED_GPU_FREE_MIB", "16000")) << 20;
    return atoi(text("SIMULATED_GPU_MEMORY_ERROR", "0"));
}

int cuCtxDestroy_v2(void *context) { return 0; }
#endif

/* cuDNN 8.5 and 8.6 abort while loading if the driver lacks one of these. They are never called. */
int cuLinkAddFile_v2(void) { return 801; }
int cuModuleGetGlobal_v2(void) { return 801; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(void) { return 801; }

int cuGetErrorName(int error, const char **name) {
    *name = error == 100 ? "CUDA_ERROR_NO_DEVICE"
          : error == 214 ? "CUDA_ERROR_ECC_UNCORRECTABLE" : "CUDA_ERROR_SIMULATED";
    return 0;
}
int cuGetErrorString(int error, const char **message) {
    *message = "the driver is simulated";
    return 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "%s", text("SIMULATED_GPU_DRIVER", "575.57.08"));
    return 0;
}
