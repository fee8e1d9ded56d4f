// The checks of POLYDEV_VALIDATE=1 on handles.
//
// The C API reports every handle that it gives out, retains or releases, and the references that
// the program holds are counted here, apart from those that the core holds itself. A handle with no
// reference left is stale. Handles that still have one when the process ends are listed as leaks.
#ifndef POLYDEV_CORE_VALIDATE_HANDLES_H_
#define POLYDEV_CORE_VALIDATE_HANDLES_H_

#include <cstddef>
#include <string>

namespace polydev::core {

// Counts one reference. `kind` is a string literal such as "buffer", and `description` is for
// reports. `fresh` means that the current call made the object, so no parent process knew it.
void NoteHandleGivenOut(const void* handle, const char* kind, std::string description, bool fresh);

// These three throw unless the program holds a reference to an object of `kind` at `handle`.
void CheckHandle(const void* handle, const char* kind);
void NoteHandleRetained(const void* handle, const char* kind);
void NoteHandleReleased(const void* handle, const char* kind);

// A base class of the objects behind handles. Under validation, a deleted object's memory is held
// back until 100,000 more have been deleted. Otherwise a new object could get the same address, and
// a stale handle would look valid again.
struct Quarantined {
  static void* operator new(size_t size);
  static void operator delete(void* memory) noexcept;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_HANDLES_H_
