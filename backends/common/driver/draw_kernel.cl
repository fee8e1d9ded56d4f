// The kernel of the `random` table. It follows polydev/philox.h, and compiles as OpenCL C and, for
// NVIDIA's GPUs, as C.
#ifdef __OPENCL_C_VERSION__
#define KERNEL kernel
#define GLOBAL global
#define FIRST_BLOCK get_global_id(0)
#define ALL_THREADS get_global_size(0)
#else
#define KERNEL __attribute__((nvptx_kernel))
#define GLOBAL
#define FIRST_BLOCK \
  ((polydev_u64)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + \
   __nvvm_read_ptx_sreg_tid_x())
#define ALL_THREADS ((polydev_u64)__nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x())
#endif

KERNEL void draw(GLOBAL polydev_u32* out, polydev_u64 words, polydev_u32 kind, polydev_u64 seed,
                 polydev_u64 offset, GLOBAL const polydev_u64* origin, polydev_u64 shift,
                 polydev_u64 scale, polydev_u64 most) {
  if (origin) {
    seed = origin[0];
    offset += origin[1];
  }
  for (polydev_u64 block = FIRST_BLOCK; 4 * block < words; block += ALL_THREADS) {
    const polydev_drawn drawn = polydev_draw_block(seed, offset + block, kind, shift, scale, most);
    for (int i = 0; i < 4; ++i) {
      if (4 * block + i < words) out[4 * block + i] = drawn.bits.word[i];
    }
  }
}
