// POLYDEV_VALIDATE's count of the references that callers hold: it finds stale handles, and lists
// at the very end of the process those that were never released.
#ifndef POLYDEV_CORE_VALIDATE_HANDLES_H_
#define POLYDEV_CORE_VALIDATE_HANDLES_H_

#include <cstddef>
#include <string>

namespace polydev::core {

// `kind` is a constant such as "buffer". A `fresh` object was made by this call.
void NoteHandleGivenOut(const void* handle, const char* kind, std::string description, bool fresh);

// These throw unless the caller holds a reference to a `kind` at that address.
void CheckHandle(const void* handle, const char* kind);
void NoteHandleRetained(const void* handle, const char* kind);
void NoteHandleReleased(const void* handle, const char* kind);

// A base of the objects behind handles. Under validation their memory is not reused for a long
// while, so that a stale handle does not come to mean a newer object.
struct Quarantined {
  static void* operator new(size_t size);
  static void operator delete(void* memory) noexcept;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_HANDLES_H_
