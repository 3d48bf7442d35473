/* The driver's contexts, memory, streams and kernels. Listing GPUs is the simulated driver's part.
 *
 * Device memory is host memory, every stream is synchronous, and a kernel does nothing.
 */
#include "stand_in.h"
#include <dlfcn.h>
#include <sys/mman.h>

enum { OUT_OF_MEMORY = 2, NOT_FOUND = 500, NOT_SUPPORTED = 801, PAGE = 2 << 20 };

int cuDeviceComputeCapability(int *major, int *minor, int device);

/* An A100's values, by CUdevice_attribute. What is not listed is 0: absent or unsupported. */
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int values[] = {
        [1] = 1024,                             /* threads in a block */
        [2] = 1024, [3] = 1024, [4] = 64,       /* a block's dimensions */
        [5] = INT32_MAX, [6] = 65535, [7] = 65535, /* a grid's dimensions */
        [8] = 49152,                            /* shared memory of a block */
        [9] = 65536,                            /* constant memory */
        [10] = 32,                              /* warp size */
        [12] = 65536,                           /* registers of a block */
        [13] = 1410000,                         /* clock, in kHz */
        [14] = 512,                             /* texture alignment */
        [16] = 108,                             /* multiprocessors */
        [33] = 1,                               /* PCI bus */
        [36] = 1215000, [37] = 5120,            /* memory's clock and bus width */
        [38] = 40 << 20,                        /* L2 cache */
        [39] = 2048,                            /* threads of a multiprocessor */
        [41] = 1,                               /* unified addressing */
        [81] = 167936, [82] = 65536,            /* shared memory, registers of a multiprocessor */
        [97] = 166912,                          /* shared memory that a block can opt in to */
        [102] = 1,                              /* virtual memory management */
        [106] = 32,                             /* blocks of a multiprocessor */
    };
    enum { MAJOR = 75, MINOR = 76 };
    int major, minor;
    cuDeviceComputeCapability(&major, &minor, device);
    if (attribute == MAJOR) *value = major;
    else if (attribute == MINOR) *value = minor;
    else *value = (size_t)attribute < sizeof values / sizeof *values ? values[attribute] : 0;
    return SUCCESS;
}

int cuDeviceGetUuid(char *uuid) { memset(uuid, 7, 16); return SUCCESS; }

/* Contexts */

__attribute__((weak)) void redirect_static_runtime(void);
static char primary_context;
static int is_primary_active;
static __thread void *current_context;

int cuDevicePrimaryCtxRetain(void **context) {
    /* By now the framework is loaded, and has not yet launched anything. */
    if (!is_primary_active && redirect_static_runtime) redirect_static_runtime();
    is_primary_active = 1;
    *context = &primary_context;
    return SUCCESS;
}
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    *flags = 0;
    *is_active = is_primary_active;
    return SUCCESS;
}
int cuCtxSetCurrent(void *context) { current_context = context; return SUCCESS; }
int cuCtxGetCurrent(void **context) { *context = current_context; return SUCCESS; }
int cuCtxGetDevice(int *device) { *device = 0; return SUCCESS; }
int cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return SUCCESS;
}
DOES_NOTHING(cuDevicePrimaryCtxSetFlags)
DOES_NOTHING(cuDevicePrimaryCtxSetFlags_v2)
DOES_NOTHING(cuDevicePrimaryCtxRelease)
DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
DOES_NOTHING(cuCtxSynchronize)

/* Memory. Pages that nothing touches cost nothing, so a framework may take the whole "card". */

int cuMemHostAlloc(void **pointer, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *start = mmap(NULL, bytes + PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED) return OUT_OF_MEMORY;
    *pointer = start + (-(uintptr_t)start % PAGE);
    return SUCCESS;
}
ALIAS(cuMemAllocHost_v2, cuMemHostAlloc)

/* Frameworks ask on which side a pointer is, so the device's allocations are listed. */
typedef struct Allocation { char *start; size_t bytes; struct Allocation *next; } Allocation;
static Allocation *on_device;

int cuMemAlloc_v2(void **pointer, size_t bytes) {
    if (cuMemHostAlloc(pointer, bytes)) return OUT_OF_MEMORY;
    Allocation *made = malloc(sizeof *made);
    *made = (Allocation){*pointer, bytes, on_device};
    while (!__atomic_compare_exchange_n(&on_device, &made->next, made, 0, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST)) {}
    return SUCCESS;
}
ALIAS(cuMemAllocManaged, cuMemAlloc_v2)
ALIAS(cuMemAddressReserve, cuMemAlloc_v2)
MAKES_HANDLE(cuMemCreate)
DOES_NOTHING(cuMemFree_v2)
DOES_NOTHING(cuMemFreeHost)
DOES_NOTHING(cuMemAddressFree)
DOES_NOTHING(cuMemMap)
DOES_NOTHING(cuMemUnmap)
DOES_NOTHING(cuMemRelease)
DOES_NOTHING(cuMemSetAccess)
DOES_NOTHING(cuMemHostRegister_v2)
DOES_NOTHING(cuMemHostUnregister)
int cuMemGetAllocationGranularity(size_t *bytes) { *bytes = PAGE; return SUCCESS; }

int cuPointerGetAttribute(void *value, int attribute, char *pointer) {
    enum { CONTEXT = 1, MEMORY_TYPE = 2, IS_MANAGED = 8, ORDINAL = 9, HOST = 1, DEVICE = 2 };
    Allocation *each = on_device;
    while (each && (size_t)(pointer - each->start) >= each->bytes) each = each->next;
    if (attribute == CONTEXT) *(void **)value = &primary_context;
    else if (attribute == MEMORY_TYPE) *(int *)value = each ? DEVICE : HOST;
    else if (attribute == IS_MANAGED || attribute == ORDINAL) *(int *)value = 0;
    else return NOT_SUPPORTED;
    return SUCCESS;
}

int cuMemcpy(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); return SUCCESS; }
ALIAS(cuMemcpyAsync, cuMemcpy)
ALIAS(cuMemcpyHtoD_v2, cuMemcpy)
ALIAS(cuMemcpyDtoH_v2, cuMemcpy)
ALIAS(cuMemcpyDtoD_v2, cuMemcpy)
ALIAS(cuMemcpyHtoDAsync_v2, cuMemcpy)
ALIAS(cuMemcpyDtoHAsync_v2, cuMemcpy)
ALIAS(cuMemcpyDtoDAsync_v2, cuMemcpy)

int cuMemcpyPeerAsync(void *to, void *to_context, const void *from, void *from_context, size_t bytes) {
    return cuMemcpy(to, from, bytes);
}

int cuMemsetD8_v2(void *to, unsigned char value, size_t count) {
    memset(to, value, count);
    return SUCCESS;
}
ALIAS(cuMemsetD8Async, cuMemsetD8_v2)

int cuMemsetD32_v2(uint32_t *to, uint32_t value, size_t count) {
    while (count--) *to++ = value;
    return SUCCESS;
}
ALIAS(cuMemsetD32Async, cuMemsetD32_v2)

/* Streams and events */

MAKES_HANDLE(cuStreamCreate)
MAKES_HANDLE(cuStreamCreateWithPriority)
MAKES_HANDLE(cuEventCreate)
DOES_NOTHING(cuStreamDestroy_v2)
DOES_NOTHING(cuStreamQuery)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuStreamWaitEvent)
DOES_NOTHING(cuEventDestroy_v2)
DOES_NOTHING(cuEventQuery)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventSynchronize)
int cuEventElapsedTime(float *milliseconds) { *milliseconds = 0.1f; return SUCCESS; }
ALIAS(cuEventElapsedTime_v2, cuEventElapsedTime)
int cuStreamIsCapturing(void *stream, int *status) { *status = 0; return SUCCESS; }
int cuStreamGetCtx(void *stream, void **context) { *context = &primary_context; return SUCCESS; }

int cuLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
    function(data);
    return SUCCESS;
}
int cuStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *data) {
    function(stream, SUCCESS, data);
    return SUCCESS;
}

/* Modules and kernels */

MAKES_HANDLE(cuModuleLoadData)
MAKES_HANDLE(cuModuleLoadDataEx)
MAKES_HANDLE(cuModuleLoadFatBinary)
MAKES_HANDLE(cuModuleGetFunction)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuFuncSetCacheConfig)
DOES_NOTHING(cuLaunchKernel)
DOES_NOTHING(cuLaunchKernelEx)

int cuModuleGetGlobal_v2(void **pointer, size_t *bytes) {
    if (bytes) *bytes = PAGE;
    return pointer ? cuMemAlloc_v2(pointer, PAGE) : SUCCESS;
}
int cuFuncGetAttribute(int *value, int attribute) {
    enum { MAX_THREADS_PER_BLOCK = 0 };
    *value = attribute == MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return SUCCESS;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { *blocks = 2; return SUCCESS; }
ALIAS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
      cuOccupancyMaxActiveBlocksPerMultiprocessor)
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block) {
    *grid = 216;
    *block = 1024;
    return SUCCESS;
}

/* Graphs, which XLA records its kernels into. Launching one does nothing either. */

MAKES_HANDLE(cuGraphCreate)
MAKES_HANDLE(cuGraphInstantiateWithFlags)
MAKES_HANDLE(cuGraphAddChildGraphNode)
MAKES_HANDLE(cuGraphAddEmptyNode)
MAKES_HANDLE(cuGraphAddKernelNode_v2)
MAKES_HANDLE(cuGraphAddMemcpyNode)
MAKES_HANDLE(cuGraphAddMemsetNode)
MAKES_HANDLE(cuGraphAddNode_v2)
DOES_NOTHING(cuGraphDestroy)
DOES_NOTHING(cuGraphLaunch)
DOES_NOTHING(cuGraphExecDestroy)
DOES_NOTHING(cuGraphExecNodeSetParams)
DOES_NOTHING(cuGraphExecNodeSetParams_v2)
DOES_NOTHING(cuGraphExecChildGraphNodeSetParams)
DOES_NOTHING(cuGraphExecKernelNodeSetParams_v2)
DOES_NOTHING(cuGraphExecMemcpyNodeSetParams)
DOES_NOTHING(cuGraphExecMemsetNodeSetParams)
DOES_NOTHING(cuGraphKernelNodeSetAttribute)
DOES_NOTHING(cuDeviceGraphMemTrim)

static __thread void *captured_graph;
int cuStreamBeginCapture_v2(void) { return cuGraphCreate(&captured_graph); }
int cuStreamBeginCaptureToGraph(void *stream, void *graph) { captured_graph = graph; return SUCCESS; }
int cuStreamEndCapture(void *stream, void **graph) { *graph = captured_graph; return SUCCESS; }

int cuGraphNodeGetType(void *node, int *type) { *type = 0; return SUCCESS; }
int cuGraphGetNodes(void *graph, void **nodes, size_t *count) {
    if (nodes) *nodes = new_handle();
    *count = 1;
    return SUCCESS;
}
ALIAS(cuGraphGetRootNodes, cuGraphGetNodes)

/* The private tables that NVIDIA's own libraries use. NVRTC does without, if it is told so. */
int cuGetExportTable(void) { return NOT_SUPPORTED; }

/* The driver's newest version of a function, which callers ask for by its unversioned name. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    char versioned[128];
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    *function = dlsym(driver, versioned);
    int is_before_v2 = version < 12000 && !strcmp(name, "cuGetProcAddress");
    if (!*function || is_before_v2) *function = dlsym(driver, name);
    if (found) *found = *function ? 0 : 1;
    return SUCCESS;
}
int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return *function ? SUCCESS : NOT_FOUND;
}
