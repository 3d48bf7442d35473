/* What the stand-in's libraries share.
 *
 * A function here declares its arguments only up to the last one that it uses. The x86-64 calling
 * convention allows that, and one definition then serves every CUDA version.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUCCESS 0
#define ALIAS(name, original) extern __typeof__(original) name __attribute__((alias(#original)));
#define DOES_NOTHING(name) int name(void) { return SUCCESS; }
/* A function whose first argument receives a new handle. Handles are never freed. */
#define MAKES_HANDLE(name) int name(void **handle) { *handle = new_handle(); return SUCCESS; }

static inline void *new_handle(void) { return calloc(1, 512); }

/* One part of a version, as the GetProperty functions number them: major, minor, patch. */
static inline int version_part(int part) {
    return (int[]){VERSION_MAJOR, VERSION_MINOR, VERSION_PATCH}[part];
}

int cuDeviceGetCount(int *count);
int cuDeviceGetName(char *name, int size, int device);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDriverGetVersion(int *version);
int cuDevicePrimaryCtxRetain(void **context);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **pointer, size_t bytes);
int cuMemHostAlloc(void **pointer, size_t bytes);
int cuPointerGetAttribute(void *value, int attribute, char *pointer);
int cuMemGetInfo_v2(size_t *free, size_t *total);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found);
