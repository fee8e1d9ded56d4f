// Opens Polydev at run time, so that a program has no link-time dependency on it.
#ifndef POLYDEV_LOADER_H_
#define POLYDEV_LOADER_H_

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include <polydev/polydev.h>

#define POLYDEV_LIBRARY_NAME "libpolydev.so.1"

// Opens the library of the installed tree that this header was compiled from. A relative include
// path is followed from the program's folder, never from the working directory.
static inline void* polydev_detail_open_beside_header(void) {
  const char* header = __FILE__;
  const char* header_name = strrchr(header, '/');
  char path[4096];
  if (header_name == NULL || getauxval(AT_SECURE) != 0) return NULL;
  // The dynamic linker replaces $ORIGIN with the folder of the file that calls it.
  const int length =
      snprintf(path, sizeof path, "%s%.*s/../../lib/" POLYDEV_LIBRARY_NAME,
               header[0] == '/' ? "" : "$ORIGIN/", (int)(header_name - header), header);
  return length > 0 && (size_t)length < sizeof path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

// Returns the table of all functions, valid until the process ends. On failure it returns NULL and
// explains in `error`, which may be NULL if `error_size` is 0. Any thread may call it, repeatedly.
//
// The library is the file `path`; if that is NULL, the file that POLYDEV_LIBRARY names; if that is
// unset, libpolydev.so.1 on the dynamic linker's search path, or else in this header's tree.
static inline const polydev_api* polydev_load(const char* path, char* error, size_t error_size) {
  if (path == NULL && getauxval(AT_SECURE) == 0) path = getenv("POLYDEV_LIBRARY");
  const int named = path != NULL && path[0] != '\0' ? 1 : 0;
  if (named == 0) path = POLYDEV_LIBRARY_NAME;

  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    (void)snprintf(error, error_size,
                   "cannot open Polydev: %s. Set POLYDEV_LIBRARY to the path of %s", dlerror(),
                   POLYDEV_LIBRARY_NAME);
    if (named == 0) library = polydev_detail_open_beside_header();
    if (library == NULL) return NULL;
  }

  void* symbol = dlsym(library, "polydev_get_api");
  const polydev_api* (*get_api)(void) = NULL;
  memcpy((void*)&get_api, (const void*)&symbol, sizeof get_api);  // ISO C has no cast for this.
  if (get_api == NULL) {
    (void)snprintf(error, error_size, "%s is not Polydev: it lacks polydev_get_api", path);
    dlclose(library);
    return NULL;
  }
  const polydev_api* api = get_api();
  if (api->size < sizeof(polydev_api)) {
    (void)snprintf(error, error_size,
                   "%s is Polydev %s, older than the headers that this program was compiled with",
                   path, api->version());
    return NULL;
  }
  if (error_size > 0) error[0] = '\0';
  return api;
}

#endif  // POLYDEV_LOADER_H_
