// A simulated libamdhip64. HIP_MAJOR is 5 for the layouts and symbols of 5.2, or 7 for the later
// ones.

#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <cstdio>
#include <cstring>
#include <utility>
#include "tests/drivers/cuda_like.h"
#include "tests/drivers/rules.h"

#ifndef HIP_MAJOR
#define HIP_MAJOR 7
#endif

namespace sim = polydev::simulated;
namespace like = sim::cuda_like;
using sim::Require;

namespace {

constexpr bool kOld = HIP_MAJOR == 5;

constinit thread_local int current_device = 0;
constinit thread_local hipError_t last_error = hipSuccess;

// As from HIP 7 on, an error stays until it is fetched.
hipError_t Result(int result) {
  like::Enter();
  if (result != 0 && (kOld || result != hipErrorNotReady))
    last_error = static_cast<hipError_t>(result);
  return static_cast<hipError_t>(result);
}

template <class Value>
hipError_t Put(Value* to, auto value) {
  *to = static_cast<Value>(value);
  return Result(0);
}

void** Handle(auto** handle) { return reinterpret_cast<void**>(handle); }
uint64_t Number(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// For a function that gives an address as a number.
hipError_t WithAddress(void** pointer, size_t size, int (*function)(uint64_t*, uint64_t)) {
  uint64_t address = 0;
  const int result = function(&address, size);
  *pointer = reinterpret_cast<void*>(address);
  return Result(result);
}

int Valid(int device) {
  Require(device >= 0 && device < sim::DeviceCount(), "a device does not exist");
  return device;
}

int OwnerOf(const hipMemAllocationProp* properties) {
  const auto at = [&](size_t offset) {
    int32_t word = 0;
    std::memcpy(&word, reinterpret_cast<const char*>(properties) + offset, sizeof word);
    return word;
  };
  Require(at(kOld ? 16 : 0) == 1 && at(kOld ? 4 : 8) == 1 && at(kOld ? 0 : 4) == 0,
          "hipMemAllocationProp has another version's layout");
  return Valid(at(kOld ? 8 : 12));
}

hipError_t Properties(void* properties, size_t size, size_t architecture_offset) {
  std::memset(properties, 0, size);
  constexpr char kName[] = "gfx90a:sramecc+:xnack-";
  std::memcpy(static_cast<char*>(properties) + architecture_offset, kName, sizeof kName);
  return Result(0);
}

}  // namespace

int like::CurrentDevice() { return current_device; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

hipError_t hipRuntimeGetVersion(int* version) { return Put(version, kOld ? 50221153 : 70000000); }
const char* hipGetErrorString(hipError_t /*error*/) { return "a simulated error"; }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipGetDeviceCount(int* count) {
  *count = sim::DeviceCount();
  return Result(*count > 0 ? hipSuccess : hipErrorNoDevice);
}
hipError_t hipGetDevice(int* device) { return Put(device, current_device); }
hipError_t hipSetDevice(int device) { return Put(&current_device, Valid(device)); }
hipError_t hipDeviceGetName(char* name, int size, hipDevice_t device) {
  return Result(std::snprintf(name, size, "Simulated HIP device %d", Valid(device)) < 0 ? 1 : 0);
}
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t /*device*/) {
  return Put(bytes, sim::DeviceMemory());
}
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int /*device*/) {
  if (attribute == hipDeviceAttributeComputeCapabilityMajor) return Put(value, 9);
  if (attribute == hipDeviceAttributeComputeCapabilityMinor) return Put(value, 0);
  if (attribute == hipDeviceAttributeMultiprocessorCount) return Put(value, 4);
  Require(!kOld && static_cast<int>(attribute) == 89, "this version has no such attribute");
  return Put(value, sim::Setting("PAGES", 1));
}
hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t device) {
  return Put(uuid, Valid(device) == 0 ? hipUUID{{'h'}} : hipUUID{{'X', 'X'}});
}
hipError_t hipDeviceGetPCIBusId(char* text, int size, int device) {
  return Result(std::snprintf(text, size, "0000:%02x:00.0", 0x80 + Valid(device)) < 0 ? 1 : 0);
}
#undef hipGetDeviceProperties
hipError_t OldProperties(void* properties, int device) __asm__("hipGetDeviceProperties");
hipError_t OldProperties(void* properties, int /*device*/) {
  return Properties(properties, 792, 396);
}
hipError_t hipDeviceCanAccessPeer(int* possible, int device, int peer) {
  return Put(possible, Valid(device) != Valid(peer));
}
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return Result(like::EnableAccess(Valid(peer)));
}
hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 1;
  return Put(greatest, -1);
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return Put(mode, like::ExchangeCaptureMode(*mode));
}

hipError_t hipMalloc(void** address, size_t size) {
  return WithAddress(address, size, like::Allocate);
}
hipError_t hipFree(void* address) { return Result(like::Free(Number(address))); }
hipError_t hipMallocAsync(void** address, size_t size, hipStream_t /*stream*/) {
  return hipMalloc(address, size);
}
hipError_t hipFreeAsync(void* address, hipStream_t /*stream*/) { return hipFree(address); }
hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  return Result(like::QueryMemory(free, total));
}
hipError_t hipHostMalloc(void** memory, size_t size, unsigned flags) {
  return Result(like::AllocateHost(memory, size, flags));
}
hipError_t hipHostFree(void* memory) { return hipFree(memory); }
hipError_t hipHostRegister(void* memory, size_t size, unsigned flags) {
  return Result(like::Register(memory, size, flags));
}
hipError_t hipHostUnregister(void* memory) { return Result(like::Unregister(memory)); }
hipError_t hipHostGetDevicePointer(void** address, void* memory, unsigned /*flags*/) {
  return sim::Memory::Get().IsLocked(Number(memory)) ? Put(address, memory)
                                                     : Result(hipErrorInvalidValue);
}

hipError_t hipMemGetAllocationGranularity(size_t* size, const hipMemAllocationProp* properties,
                                          hipMemAllocationGranularity_flags /*kind*/) {
  OwnerOf(properties);
  return sim::Setting("PAGES", 1) != 0 ? Put(size, sim::kGranularity)
                                       : Result(hipErrorNotSupported);
}
// NOLINTBEGIN(google-runtime-int)
hipError_t hipMemAddressReserve(void** address, size_t size, size_t /*alignment*/, void* /*hint*/,
                                unsigned long long /*flags*/) {
  return WithAddress(address, size, like::Reserve);
}
hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* page, size_t size,
                        const hipMemAllocationProp* properties, unsigned long long /*flags*/) {
  return Result(like::CreatePage(Handle(page), size, OwnerOf(properties)));
}
hipError_t hipMemMap(void* address, size_t size, size_t offset,
                     hipMemGenericAllocationHandle_t page, unsigned long long /*flags*/) {
  return Result(like::Map(Number(address), size, offset, page));
}
// NOLINTEND(google-runtime-int)
hipError_t hipMemAddressFree(void* address, size_t size) {
  return Result(like::Unreserve(Number(address), size));
}
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t page) {
  return Result(like::ReleasePage(page));
}
hipError_t hipMemUnmap(void* address, size_t size) {
  return Result(like::Unmap(Number(address), size));
}
hipError_t hipMemSetAccess(void* address, size_t size, const hipMemAccessDesc* access,
                           size_t count) {
  Require(count == 1 && access->flags == hipMemAccessFlagsProtReadWrite &&
              access->location.type == hipMemLocationTypeDevice,
          "an access is not simulated");
  return Result(like::SetAccess(Number(address), size, Valid(access->location.id)));
}

// Later headers make its source const.
hipError_t Upload(void* to, const void* from, size_t size,
                  hipStream_t stream) __asm__("hipMemcpyHtoDAsync");
hipError_t Upload(void* to, const void* from, size_t size, hipStream_t stream) {
  return Result(like::Upload(Number(to), from, size, stream));
}
hipError_t hipMemcpyDtoHAsync(void* to, void* from, size_t size, hipStream_t stream) {
  return Result(like::Download(to, Number(from), size, stream));
}
hipError_t hipMemcpyDtoDAsync(void* to, void* from, size_t size, hipStream_t stream) {
  return Result(like::Copy(Number(to), Number(from), size, stream));
}
hipError_t hipMemsetD8Async(void* to, uint8_t value, size_t count, hipStream_t stream) {
  return Result(like::Fill(Number(to), &value, 1, count, stream));
}
hipError_t hipMemsetD16Async(void* to, uint16_t value, size_t count, hipStream_t stream) {
  return Result(like::Fill(Number(to), &value, 2, count, stream));
}
hipError_t hipMemsetD32Async(void* to, int value, size_t count, hipStream_t stream) {
  return Result(like::Fill(Number(to), &value, 4, count, stream));
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  return Result(like::CreateStream(Handle(stream), flags, priority));
}
hipError_t hipStreamDestroy(hipStream_t stream) { return Result(like::DestroyStream(stream)); }
hipError_t hipStreamQuery(hipStream_t stream) { return Result(like::QueryStream(stream)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return Result(like::Synchronize(stream)); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned /*flags*/) {
  return Result(like::Wait(stream, event));
}
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data,
                                unsigned /*flags*/) {
  Require(!like::IsCapturing(stream), "a stream capture is given a callback");
  return Result(like::CallHost(
      stream, [=](int result) { callback(stream, static_cast<hipError_t>(result), data); }, true));
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return Result(like::CreateEvent(Handle(event), flags));
}
hipError_t hipEventDestroy(hipEvent_t event) { return Result(like::DestroyEvent(event)); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return Result(like::Record(event, stream));
}
hipError_t hipEventQuery(hipEvent_t event) {
  Require(!like::StreamOfEventCaptures(event),
          "an earlier event of a stream that captures is queried");
  return Result(like::QueryEvent(event));
}
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  return Result(like::Elapsed(milliseconds, start, end));
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  const auto entries = sim::ReadElf(image, EM_AMDGPU);
  if (!entries) return Result(hipErrorInvalidImage);
  constexpr uint32_t kGfx90a = 0x3f;
  if ((static_cast<const Elf64_Ehdr*>(image)->e_flags & 0xff) != kGfx90a)
    return Result(hipErrorNoBinaryForGpu);
  return Result(like::LoadModule(Handle(module), *entries));
}
hipError_t hipModuleUnload(hipModule_t module) { return Result(like::UnloadModule(module)); }
hipError_t hipModuleGetFunction(hipFunction_t* kernel, hipModule_t module, const char* name) {
  const int result = like::FindKernel(Handle(kernel), module, name);
  return Result(result != 0 ? result : like::AllowSharedBytes(*kernel, 64 << 10));
}
hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned x, unsigned y, unsigned z,
                                 unsigned tx, unsigned ty, unsigned tz, unsigned shared,
                                 hipStream_t stream, void** args, void** /*extra*/) {
  Require(uint64_t{x} * tx <= UINT32_MAX, "a grid's threads along x do not fit 32 bits");
  if (uint64_t{tx} * ty * tz > 256) return Result(hipErrorLaunchFailure);  // Its launch bounds.
  return Result(like::Launch(kernel, {x, y, z, tx, ty, tz}, shared, stream, args));
}

#if HIP_MAJOR > 5
hipError_t NewProperties(void* properties, int device) __asm__("hipGetDevicePropertiesR0600");
hipError_t NewProperties(void* properties, int /*device*/) {
  return Properties(properties, 1472, 1160);
}
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return Result(like::BeginCapture(stream, mode));
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return Result(like::EndCapture(stream, Handle(graph)));
}
// NOLINTNEXTLINE(google-runtime-int)
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* runnable, hipGraph_t graph,
                                        unsigned long long /*flags*/) {
  return Result(like::Instantiate(Handle(runnable), graph));
}
hipError_t hipGraphLaunch(hipGraphExec_t runnable, hipStream_t stream) {
  return Result(like::LaunchGraph(runnable, stream));
}
hipError_t hipGraphExecDestroy(hipGraphExec_t runnable) {
  return Result(like::DestroyGraph(runnable));
}
hipError_t hipGraphDestroy(hipGraph_t graph) { return Result(like::DestroyGraph(graph)); }
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void* data) {
  return Result(like::CallHost(stream, [=](int) { function(data); }, false));
}
#endif

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
