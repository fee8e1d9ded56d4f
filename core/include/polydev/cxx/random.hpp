// A device's generator. Draws are a stream's operations.
#ifndef POLYDEV_CXX_RANDOM_HPP_
#define POLYDEV_CXX_RANDOM_HPP_

#include <polydev/cxx/device.hpp>
#include <vector>

namespace polydev {
inline namespace POLYDEV_CXX_RELEASE {

class Generator {
 public:
  using State = std::vector<uint8_t>;

  explicit Generator(Device device = {}) : device_(device.get()) {}

  void Seed(uint64_t seed) const { Check(Api().random_seed(device_, seed)); }
  static void SeedAll(uint64_t seed) { Check(Api().random_seed_all(seed)); }

  struct Position {
    uint64_t seed = 0;
    uint64_t offset = 0;
  };
  Position position() const {
    Position position;
    Check(Api().random_get_position(device_, &position.seed, &position.offset));
    return position;
  }
  void set_position(Position position) const {
    Check(Api().random_set_position(device_, position.seed, position.offset));
  }

  State state() const {
    State bytes(POLYDEV_MAX_RANDOM_STATE);
    uint64_t size = 0;
    Check(Api().random_get_state(device_, bytes.data(), bytes.size(), &size));
    bytes.resize(size);
    return bytes;
  }
  void set_state(const State& bytes) const {
    Check(Api().random_set_state(device_, bytes.data(), bytes.size()));
  }

 private:
  polydev_device* device_;
};

}  // namespace POLYDEV_CXX_RELEASE
}  // namespace polydev

#endif  // POLYDEV_CXX_RANDOM_HPP_
