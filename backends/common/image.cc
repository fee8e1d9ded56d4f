#include "backends/common/image.h"

#include <elf.h>
#include <string>
#include "backends/common/hook.h"

namespace polydev::backend {
namespace {

[[noreturn]] void Refuse(const char* kind, const std::string& why) {
  throw Failure(POLYDEV_INVALID_ARGUMENT, std::string("the image is no ") + kind + ": " + why);
}

class Reader {
 public:
  Reader(std::string_view image, const char* kind) : image_(image), kind_(kind) {}

  std::string_view Part(uint64_t offset, uint64_t size) const {
    if (offset > image_.size() || size > image_.size() - offset)
      Refuse(kind_, "it is cut short at " + std::to_string(image_.size()) + " bytes");
    return image_.substr(offset, size);
  }

  template <class Value>
  Value At(uint64_t offset) const {
    Value value;
    Part(offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view image_;
  const char* kind_;
};

}  // namespace

void CheckElf(std::string_view image, uint16_t machine, const char* kind) {
  if (!image.starts_with(ELFMAG)) Refuse(kind, "it is not an ELF file");
  const Reader reader(image, kind);
  const auto header = reader.At<Elf64_Ehdr>(0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != machine)
    Refuse(kind, "it is for another kind of processor");
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = reader.At<Elf64_Phdr>(header.e_phoff + i * header.e_phentsize);
    reader.Part(segment.p_offset, segment.p_filesz);
  }
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = reader.At<Elf64_Shdr>(header.e_shoff + i * header.e_shentsize);
    // A processor's own types of section may take no room in the file either.
    if (section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC)
      reader.Part(section.sh_offset, section.sh_size);
  }
}

void CheckCudaFatbin(std::string_view image) {
  const Reader reader(image, "fatbin");
  if (reader.At<uint32_t>(0) != 0xba55ed50) Refuse("fatbin", "it starts with other bytes");
  reader.Part(reader.At<uint16_t>(6), reader.At<uint64_t>(8));
}

void CheckAmdCodeObject(std::string_view image) {
  constexpr const char* kKind = "AMD code object";
  constexpr std::string_view kBundle = "__CLANG_OFFLOAD_BUNDLE__";
  const Reader reader(image, kKind);
  if (image.starts_with("CCOB")) {  // A compressed bundle, which states its size from version 2 on.
    const auto version = reader.At<uint16_t>(4);
    if (version < 2)
      Refuse(kKind,
             "its compression is too old to be checked; build it without --offload-compress");
    reader.Part(0, version == 2 ? reader.At<uint32_t>(8) : reader.At<uint64_t>(8));
  } else if (image.starts_with(kBundle)) {
    uint64_t entry = kBundle.size() + 8;
    for (auto left = reader.At<uint64_t>(kBundle.size()); left > 0; --left) {
      reader.Part(reader.At<uint64_t>(entry), reader.At<uint64_t>(entry + 8));
      entry += 24 + reader.Part(entry + 24, reader.At<uint64_t>(entry + 16)).size();
    }
  } else {
    CheckElf(image, EM_AMDGPU, kKind);
  }
}

void CheckSpirv(std::string_view image) {
  constexpr const char* kKind = "SPIR-V module";
  const Reader reader(image, kKind);
  if (reader.At<uint32_t>(0) != 0x07230203) Refuse(kKind, "it starts with other bytes");
  uint64_t offset = reader.Part(0, 20).size();
  while (offset < image.size()) {
    const uint64_t words = reader.At<uint32_t>(offset) >> 16;
    if (words == 0) Refuse(kKind, "it has an instruction of no length");
    offset += reader.Part(offset, 4 * words).size();
  }
}

}  // namespace polydev::backend
