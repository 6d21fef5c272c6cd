// Takes the place of NVIDIA's driver, cuBLAS, cuRAND and NVRTC, and counts the calls that cost time on a GPU.
// Memory is the host's and copies are real, but no kernel runs, so every result is zero.
// At the exit, the counts are written as JSON to the file that ZPOLICY_DRIVER_CALLS names.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY };
enum { INVALID_DEVICE = 101, MEMORY_POOLS_SUPPORTED = 115, MAX_BLOCK = 1024 };

static atomic_long launches, uploads, downloads, waits, streams, captured, largest_graph;
static int is_capturing;
static char handle;

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("ZPOLICY_DRIVER_CALLS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file) return;
    fprintf(file, "{\"launches\": %ld, \"uploads\": %ld, \"waits\": %ld, \"streams\": %ld, \"largest_graph\": %ld}\n",
            launches, uploads, downloads + waits, streams, largest_graph);
    fclose(file);
}

static int launch(void) { return is_capturing ? captured++ : launches++, SUCCESS; }

#define IGNORED(name) int name() { return SUCCESS; }
#define CREATES(name) int name(void **made) { return *made = &handle, SUCCESS; }
#define LAUNCHES(name) int name() { return launch(); }
#define WAITS(name) int name() { return waits++, SUCCESS; }

IGNORED(cuInit)
IGNORED(cuCtxSetCurrent)
IGNORED(cuDevicePrimaryCtxRelease_v2)
IGNORED(cuCtxDestroy_v2)
IGNORED(cuEventDestroy_v2)
IGNORED(cuEventRecord)
IGNORED(cuGraphDestroy)
IGNORED(cuGraphExecDestroy)
IGNORED(cuModuleUnload)
IGNORED(cuStreamDestroy_v2)
IGNORED(cuStreamWaitEvent)
IGNORED(cublasDestroy_v2)
IGNORED(cublasSetStream_v2)
IGNORED(cublasSetWorkspace_v2)
IGNORED(curandDestroyGenerator)
IGNORED(curandSetPseudoRandomGeneratorSeed)
IGNORED(curandSetStream)
IGNORED(nvrtcCompileProgram)
IGNORED(nvrtcDestroyProgram)

CREATES(cuCtxGetCurrent)
CREATES(cuDevicePrimaryCtxRetain)
CREATES(cuEventCreate)
CREATES(cuGraphInstantiateWithFlags)
CREATES(cuModuleGetFunction)
CREATES(cuModuleLoad)
CREATES(cuModuleLoadData)
CREATES(cublasCreate_v2)
CREATES(curandCreateGenerator)
CREATES(nvrtcCreateProgram)

LAUNCHES(cuGraphLaunch)
LAUNCHES(cublasDgemmStridedBatched)
LAUNCHES(cublasGemmStridedBatchedEx)

// This one is for the step before last, and leaves the GPU with work to do.
IGNORED(cuEventSynchronize)
WAITS(cuCtxSynchronize)
WAITS(cuStreamSynchronize)

int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal == 0 ? SUCCESS : INVALID_DEVICE; }
int cuDeviceGetAttribute(int *value, int attribute) { return *value = attribute == MEMORY_POOLS_SUPPORTED, SUCCESS; }
int cuGetErrorName(int error, const char **text) { return *text = "a stand-in's error", SUCCESS; }
int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }
int cuStreamCreate(void **made) { return streams++, *made = &handle, SUCCESS; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = 0, SUCCESS; }
int cuStreamBeginCapture_v2() { return is_capturing = 1, captured = 0, SUCCESS; }

int cuStreamEndCapture(void *stream, void **graph) {
    if (captured > largest_graph) largest_graph = captured;
    return is_capturing = 0, *graph = &handle, SUCCESS;
}

// No kernel has parameters here, so steps that differ only in their arguments pass for the same.
int cuFuncGetParamInfo() { return INVALID_VALUE; }
int nvrtcGetPTXSize(void *program, size_t *size) { return *size = 1, SUCCESS; }
int nvrtcGetPTX(void *program, char *text) { return *text = 0, SUCCESS; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { return nvrtcGetPTXSize(program, size); }
int nvrtcGetProgramLog(void *program, char *text) { return nvrtcGetPTX(program, text); }

// Addresses only rise, so that every run makes the same graphs.
int cuMemAllocAsync(void **memory, size_t size) {
    static char all[1L << 30] __attribute__((aligned(256)));
    static atomic_size_t used;
    size_t first = atomic_fetch_add(&used, (size + 255) / 256 * 256);
    return first + size <= sizeof all ? (*memory = all + first, SUCCESS) : OUT_OF_MEMORY;
}


int cuMemHostAlloc(void **memory, size_t size) { return cuMemAllocAsync(memory, size); }
IGNORED(cuMemFreeAsync)
int cuMemAlloc_v2(void **memory, size_t size) { return waits++, cuMemAllocAsync(memory, size); }
int cuMemFree_v2(void *memory) { return waits++, SUCCESS; }

int cuMemsetD8Async(void *to, unsigned char value, size_t size) { return memset(to, value, size), launch(); }
int cuMemcpyDtoDAsync_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), launch(); }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size) { return uploads++, memcpy(to, from, size), SUCCESS; }
// A copy to pageable memory returns only once it is done, so it is a wait.
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size) { return downloads++, memcpy(to, from, size), SUCCESS; }

// There is one device, so it has no peer.
int cuMemcpyPeerAsync() { return INVALID_DEVICE; }

// The driver refuses an empty grid or block too.
int cuLaunchKernel(void *kernel, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth) {
    unsigned block = width * height * depth;
    return x && y && z && block && block <= MAX_BLOCK ? launch() : INVALID_VALUE;
}
