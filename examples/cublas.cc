// Multiplies two matrices with cuBLAS, as native work between two of Polydev's copies on one
// stream.
//
//   c++ -std=c++17 cublas.cc -I PREFIX/include -I CUDA/include -L CUDA/lib64 -lcublas -ldl
#include <cublas_v2.h>

#include <array>
#include <cstdio>
#include <polydev/polydev.hpp>

namespace {

void Check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw polydev::Error(POLYDEV_FAILED, cublasGetStatusString(status));
}

}  // namespace

int main(int argc, char** argv) try {
  using Matrix = std::array<float, 4>;  // 2 by 2, column after column.
  const Matrix left = {1, 3, 2, 4};
  const Matrix right = {5, 7, 6, 8};
  const Matrix expected = {19, 43, 22, 50};

  const polydev::Device device("cuda", argc > 1 ? std::stoi(argv[1]) : 0);
  const auto stream = polydev::Stream::Create(device);
  const auto a = stream.Allocate(sizeof(Matrix));
  const auto b = stream.Allocate(sizeof(Matrix));
  const auto c = stream.Allocate(sizeof(Matrix));
  const auto floats = [](const polydev::Buffer& buffer) {
    return reinterpret_cast<float*>(buffer.address());
  };

  stream.Copy(a, left.data(), a.size());
  stream.Copy(b, right.data(), b.size());

  // The function runs with the device's context current. It names its buffers, so that their memory
  // is not reused before the work has ended.
  cublasHandle_t blas = nullptr;
  stream.CallNative({Reads(a), Reads(b), Writes(c)}, [&blas, x = floats(a), y = floats(b),
                                                      z = floats(c)](void* native) {
    const float one = 1;
    const float zero = 0;
    Check(cublasCreate(&blas));
    Check(cublasSetStream(blas, static_cast<cudaStream_t>(native)));
    Check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, x, 2, y, 2, &zero, z, 2));
  });

  Matrix product{};
  stream.Copy(product.data(), c, c.size());
  stream.Synchronize();
  stream.CallNative({}, [&blas](void* /*native*/) { Check(cublasDestroy(blas)); });
  std::printf("%g %g\n%g %g\n", product[0], product[2], product[1], product[3]);
  return product == expected ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "cublas: %s\n", error.what());
  return 1;
}
