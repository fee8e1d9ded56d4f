#include <CL/cl.h>
#include "tools/bench/gpu/raw.h"

namespace polydev::bench {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FUNCTION(name) Checked<decltype(&name)>(#name, FindSymbol({"libOpenCL.so.1"}, #name))

class OpenCl final : public Raw {
 public:
  OpenCl(const Stream& stream, const sample::Image& image)
      : queue_(static_cast<cl_command_queue>(stream.native())) {
    if (image.bytes.empty()) return;
    auto* context = static_cast<cl_context>(stream.device().native());
    const char* text = image.bytes.c_str();
    cl_program program =
        image.format == "spirv"
            ? FUNCTION(clCreateProgramWithIL).function(context, text, image.bytes.size(), nullptr)
            : FUNCTION(clCreateProgramWithSource).function(context, 1, &text, nullptr, nullptr);
    FUNCTION(clBuildProgram)(program, 0U, nullptr, "", nullptr, nullptr);
    kernel_ = FUNCTION(clCreateKernel).function(program, "scramble", nullptr);
  }

  void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t /*flags*/) override {
    static const auto copy = FUNCTION(clEnqueueSVMMemcpy);
    copy(queue_, CL_FALSE, AsPointer(to), AsPointer(from), size, 0U, nullptr, nullptr);
  }

  void Launch(uint64_t address) override {
    static const auto set_pointer = FUNCTION(clSetKernelArgSVMPointer);
    static const auto set = FUNCTION(clSetKernelArg);
    static const auto launch = FUNCTION(clEnqueueNDRangeKernel);
    const uint8_t key = 1;
    const size_t one = 1;
    set_pointer(kernel_, 0U, AsPointer(address));
    set(kernel_, 1U, sizeof key, &key);
    set(kernel_, 2U, sizeof one, &one);
    launch(queue_, kernel_, 1U, nullptr, &one, &one, 0U, nullptr, nullptr);
  }

  void Finish() override {
    static const auto finish = FUNCTION(clFinish);
    finish(queue_);
  }

 private:
  cl_command_queue queue_;
  cl_kernel kernel_ = nullptr;
};

[[maybe_unused]] const bool added = AddRawDriver<OpenCl>("opencl");

}  // namespace

}  // namespace polydev::bench
