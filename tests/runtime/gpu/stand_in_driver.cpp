// A stand-in for NVIDIA's driver, under the real PyCUDA. It runs kernels.cu as host C++, a thread at a time.
// It is strict where a GPU is: calls need a current context, queued work waits until something synchronises,
// asynchronous copies need page-locked memory, and device memory lies between pages that fault.
#include <cuda.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#define __device__
#define __global__
#define __ldg(address) (*(address))
using std::max;
using std::min;
static struct { unsigned x, y; } blockIdx, blockDim, threadIdx;
#include "kernels.cu"

using Work = std::function<void()>;
using Regions = std::map<CUdeviceptr, size_t>;
struct CUstream_st { std::vector<Work> queued; };
struct CUevent_st { std::chrono::steady_clock::time_point time; };
struct CUmod_st {};
struct CUfunc_st { std::function<Work(const char *, size_t)> bind; };

static const size_t PAGE = 4096;
static std::recursive_mutex lock;
static thread_local int depth;  // of this thread's stack of contexts
static Regions device_memory, pinned_memory;
static std::vector<CUstream> streams;

// What the tests set and watch.
extern "C" {
int stand_in_plugged_in;
long stand_in_bytes_to_host, stand_in_allocations, stand_in_live_allocations;
int stand_in_context_depth() { return depth; }
}

#define IN_CONTEXT                                   \
    std::lock_guard<std::recursive_mutex> held(lock); \
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT
#define DONE return CUDA_SUCCESS

static bool holds(const Regions &regions, CUdeviceptr address, size_t size) {
    auto after = regions.upper_bound(address);
    return after != regions.begin() && address + size <= std::prev(after)->first + std::prev(after)->second;
}

template <typename... Arguments>
static CUfunc_st callable(void (*kernel)(Arguments...)) {
    return {[kernel](const char *packed, size_t size) -> Work {
        std::tuple<Arguments...> values;
        size_t offset = 0;
        auto take = [&](auto &value) {
            offset += -offset % alignof(decltype(value));
            if (offset + sizeof value <= size) std::memcpy(&value, packed + offset, sizeof value);
            offset += sizeof value;
        };
        std::apply([&](auto &...each) { (take(each), ...); }, values);
        return offset == size ? Work([=] { std::apply(kernel, values); }) : nullptr;
    }};
}

#define KERNEL(name) {#name, callable(name)}
static std::map<std::string, CUfunc_st> kernels = {
    KERNEL(shrink_uint8), KERNEL(shrink_uint16),  KERNEL(add_uint8),
    KERNEL(add_uint16),   KERNEL(add_runs_uint8), KERNEL(add_runs_uint16),
    KERNEL(lay_uint8),    KERNEL(lay_uint16),
};

CUresult cuInit(unsigned) { return stand_in_plugged_in ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int *version) { *version = 13000; DONE; }
CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE ? "no device" : error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused";
    DONE;
}
CUresult cuDeviceGet(CUdevice *device, int) { *device = 0; DONE; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { std::strncpy(name, "stand-in, not a GPU", size); DONE; }
CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice) { *major = 8, *minor = 7; DONE; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { *context = CUcontext(&lock); DONE; }
CUresult cuCtxDetach(CUcontext) { DONE; }
CUresult cuCtxPushCurrent(CUcontext) { depth++; DONE; }
CUresult cuCtxPopCurrent(CUcontext *) { IN_CONTEXT; depth--; DONE; }

CUresult cuStreamCreate(CUstream *stream, unsigned) { IN_CONTEXT; streams.push_back(*stream = new CUstream_st); DONE; }
CUresult cuStreamSynchronize(CUstream stream) {
    IN_CONTEXT;
    for (auto &work : stream->queued) work();
    stream->queued.clear();
    DONE;
}
CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuCtxSynchronize() { IN_CONTEXT; for (auto stream : streams) cuStreamSynchronize(stream); DONE; }

CUresult cuEventCreate(CUevent *event, unsigned) { IN_CONTEXT; *event = new CUevent_st; DONE; }
CUresult cuEventDestroy(CUevent) { IN_CONTEXT; DONE; }
CUresult cuEventSynchronize(CUevent) { return cuCtxSynchronize(); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT;
    stream->queued.push_back([=] { event->time = std::chrono::steady_clock::now(); });
    DONE;
}
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    *ms = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    DONE;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    if (!stand_in_plugged_in) return CUDA_ERROR_OUT_OF_MEMORY;
    const size_t whole = size + -size % PAGE;
    char *data = static_cast<char *>(mmap(nullptr, whole + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(data + PAGE, whole, PROT_READ | PROT_WRITE);
    std::memset(data + PAGE, 0xFF, whole);  // NaN, to whatever reads it too early
    device_memory[*address = CUdeviceptr(data + PAGE)] = size;
    stand_in_allocations++, stand_in_live_allocations++;
    DONE;
}
CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    cuCtxSynchronize();
    munmap(reinterpret_cast<void *>(address - PAGE), device_memory.at(address) + 2 * PAGE);
    device_memory.erase(address);
    stand_in_live_allocations--;
    DONE;
}
CUresult cuMemHostAlloc(void **data, size_t size, unsigned) {
    IN_CONTEXT;
    pinned_memory[CUdeviceptr(*data = std::malloc(size))] = size;
    DONE;
}
CUresult cuMemFreeHost(void *data) {
    IN_CONTEXT;
    cuCtxSynchronize();
    pinned_memory.erase(CUdeviceptr(data));
    std::free(data);
    DONE;
}

static CUresult copy(const Regions &to, CUdeviceptr target, const Regions &from, CUdeviceptr source, size_t size, CUstream stream) {
    IN_CONTEXT;
    if (!stream || !holds(to, target, size) || !holds(from, source, size)) return CUDA_ERROR_INVALID_VALUE;
    if (&to == &pinned_memory) stand_in_bytes_to_host += size;
    stream->queued.push_back([=] { std::memcpy(reinterpret_cast<void *>(target), reinterpret_cast<void *>(source), size); });
    DONE;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    return copy(device_memory, target, pinned_memory, CUdeviceptr(source), size, stream);
}
CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
    return copy(pinned_memory, CUdeviceptr(target), device_memory, source, size, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    return copy(device_memory, target, device_memory, source, size, stream);
}

template <typename Value>
static CUresult fill(CUdeviceptr target, Value value, size_t count, CUstream stream) {
    IN_CONTEXT;
    if (!stream || !holds(device_memory, target, count * sizeof value)) return CUDA_ERROR_INVALID_VALUE;
    stream->queued.push_back([=] { std::fill_n(reinterpret_cast<Value *>(target), count, value); });
    DONE;
}
CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
    return fill(target, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream) {
    return fill(target, value, count, stream);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *, void **) {
    IN_CONTEXT;
    *module = new CUmod_st;
    return std::memcmp(image, "\177ELF", 4) ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}
CUresult cuModuleUnload(CUmodule) { IN_CONTEXT; DONE; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
    IN_CONTEXT;
    if (!kernels.count(name)) return CUDA_ERROR_NOT_FOUND;
    *function = &kernels[name];
    DONE;
}
CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { IN_CONTEXT; DONE; }
CUresult cuLaunchKernel(
    CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned, unsigned threads_x, unsigned threads_y,
    unsigned, unsigned, CUstream stream, void **, void **extra
) {
    IN_CONTEXT;
    Work thread = function->bind(static_cast<const char *>(extra[1]), *static_cast<size_t *>(extra[3]));
    if (!thread || !stream || !blocks_x || !blocks_y || blocks_y > 65535 || threads_x * threads_y > 1024)
        return CUDA_ERROR_INVALID_VALUE;
    stream->queued.push_back([=] {
        blockDim = {threads_x, threads_y};
        for (blockIdx.y = 0; blockIdx.y < blocks_y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < blocks_x; blockIdx.x++)
                for (threadIdx.y = 0; threadIdx.y < threads_y; threadIdx.y++)
                    for (threadIdx.x = 0; threadIdx.x < threads_x; threadIdx.x++) thread();
    });
    DONE;
}
