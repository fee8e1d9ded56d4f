// A set of small numbers that is cheap to copy and to merge.
#ifndef POLYDEV_TESTS_MODEL_ID_SET_H_
#define POLYDEV_TESTS_MODEL_ID_SET_H_

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace polydev::test::model {

class IdSet {
 public:
  IdSet() = default;
  IdSet(std::initializer_list<int> ids) {
    for (const int id : ids) Add(id);
  }

  bool empty() const { return words_.empty(); }

  bool Has(int id) const {
    const size_t word = id / 64;
    return word < words_.size() && (words_[word] >> id % 64 & 1) != 0;
  }

  bool Includes(const IdSet& other) const {
    for (size_t i = 0; i < other.words_.size(); ++i) {
      if ((other.words_[i] & ~(i < words_.size() ? words_[i] : 0)) != 0) return false;
    }
    return true;
  }

  void Add(int id) {
    const size_t word = id / 64;
    if (words_.size() <= word) words_.resize(word + 1);
    words_[word] |= uint64_t{1} << id % 64;
  }

  void Add(const IdSet& other) {
    if (words_.size() < other.words_.size()) words_.resize(other.words_.size());
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }

  std::vector<int> ids() const {
    std::vector<int> ids;
    for (size_t i = 0; i < words_.size(); ++i) {
      for (uint64_t rest = words_[i]; rest != 0; rest &= rest - 1)
        ids.push_back(static_cast<int>(i * 64) + std::countr_zero(rest));
    }
    return ids;
  }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_ID_SET_H_
