#include "core/base/elf_check.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#include "core/base/error.h"

namespace polydev::core {
namespace {

#if defined(__x86_64__)
constexpr uint16_t kMachine = EM_X86_64;
#elif defined(__aarch64__)
constexpr uint16_t kMachine = EM_AARCH64;
#else
#error "Polydev runs on x86-64 and aarch64"
#endif

constexpr uint64_t kMostDynamicEntries = 65536;

template <class... Parts>
[[noreturn]] void Reject(const Parts&... parts) {
  Fail(POLYDEV_INVALID_ARGUMENT, parts...);
}

// The bytes under check, in memory or in a file. A file is read and not mapped, since touching the
// mapping of a file that has shrunk raises SIGBUS.
struct Source {
  uint64_t size;
  std::function<void(void* into, uint64_t offset, uint64_t bytes)> read;

  void Require(uint64_t offset, uint64_t bytes, const char* what) const {
    if (offset > size || bytes > size - offset) {
      Reject("is cut short: it has ", size, " bytes, and ", what, " ", bytes, " from byte ",
             offset);
    }
  }

  template <class T>
  std::vector<T> Read(uint64_t offset, uint64_t count, const char* what) const {
    Require(offset, count * sizeof(T), what);
    std::vector<T> items(count);
    if (count != 0) read(items.data(), offset, count * sizeof(T));
    return items;
  }
};

std::string MachineName(uint16_t machine) {
  switch (machine) {
    case EM_X86_64: return "x86-64";
    case EM_AARCH64: return "aarch64";
    case EM_PPC64: return "ppc64";
    case EM_RISCV: return "RISC-V";
    default: return Concat("ELF machine ", machine);
  }
}

Elf64_Ehdr ReadHeader(const Source& source) {
  if (source.size == 0) Reject("is empty");
  const auto magic = source.Read<char>(0, std::min<uint64_t>(source.size, SELFMAG), "its magic is");
  if (std::memcmp(magic.data(), ELFMAG, magic.size()) != 0) Reject("is not an ELF shared object");
  const Elf64_Ehdr header = source.Read<Elf64_Ehdr>(0, 1, "its ELF header takes")[0];
  const bool our_kind =
      header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB;
  if (!our_kind || header.e_machine != kMachine) {
    Reject("is built for another architecture (",
           our_kind ? MachineName(header.e_machine) : "32-bit or big-endian", "); this process is ",
           MachineName(kMachine));
  }
  if (header.e_type != ET_DYN) Reject("is an ELF file, but not a shared object");
  if (header.e_phentsize != sizeof(Elf64_Phdr)) Reject("is damaged: its ELF header is invalid");
  return header;
}

// The section headers come last in the file, so they reveal a missing or zero-filled tail.
void CheckSections(const Source& source, const Elf64_Ehdr& header) {
  if (header.e_shoff == 0 || header.e_shstrndx == SHN_UNDEF ||
      header.e_shstrndx >= header.e_shnum) {
    return;  // The file has no section headers, and the dynamic linker needs none.
  }
  const auto sections =
      source.Read<Elf64_Shdr>(header.e_shoff, header.e_shnum, "its section headers take");
  if (sections[header.e_shstrndx].sh_type != SHT_STRTAB) {
    Reject("is damaged: its section headers are invalid, as after an unfinished copy");
  }
}

void CheckSegments(const Source& source, const Elf64_Ehdr& header) {
  const auto segments =
      source.Read<Elf64_Phdr>(header.e_phoff, header.e_phnum, "its program headers take");
  const auto is_loaded = [&](uint64_t address) {
    return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz;
    });
  };
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD)
      source.Require(segment.p_offset, segment.p_filesz, "a segment takes");
  }

  const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (dynamic == segments.end() || !is_loaded(dynamic->p_vaddr)) {
    Reject("is damaged: it has no dynamic section");
  }
  const auto entries = source.Read<Elf64_Dyn>(
      dynamic->p_offset, std::min(dynamic->p_filesz / sizeof(Elf64_Dyn), kMostDynamicEntries),
      "its dynamic section takes");
  const auto end = std::ranges::find(entries, DT_NULL, &Elf64_Dyn::d_tag);
  for (const int tag : {DT_STRTAB, DT_SYMTAB}) {
    const auto entry = std::ranges::find(entries.begin(), end, tag, &Elf64_Dyn::d_tag);
    if (end == entries.end() || entry == end || !is_loaded(entry->d_un.d_ptr)) {
      Reject("is damaged: its dynamic section is invalid");
    }
  }
}

std::optional<std::string> FindFault(const Source& source) {
  try {
    const Elf64_Ehdr header = ReadHeader(source);
    CheckSegments(source, header);
    CheckSections(source, header);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

std::optional<std::string> FindElfFault(std::span<const std::byte> image) {
  return FindFault({image.size(), [&](void* into, uint64_t offset, uint64_t bytes) {
                      std::memcpy(into, image.data() + offset, bytes);
                    }});
}

std::optional<std::string> FindElfFileFault(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return "cannot be opened: " + SystemMessage(errno);
  const std::unique_ptr<int, void (*)(const int*)> closer(&file, [](const int* f) { close(*f); });
  struct stat status = {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return "is not a regular file";
  return FindFault(
      {static_cast<uint64_t>(status.st_size), [&](void* into, uint64_t offset, uint64_t bytes) {
         const ssize_t got = pread(file, into, bytes, static_cast<off_t>(offset));
         if (got < 0) Reject("cannot be read: ", SystemMessage(errno));
         if (static_cast<uint64_t>(got) != bytes) Reject("shrank while it was read");
       }});
}

}  // namespace polydev::core
