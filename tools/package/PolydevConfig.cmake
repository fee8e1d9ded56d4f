# Polydev::headers is for plugins, and for programs that open the library at run time.
# Polydev::polydev links with it too.
if(TARGET Polydev::headers)
  return()
endif()
get_filename_component(_polydev_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(Polydev::headers INTERFACE IMPORTED)
set_target_properties(Polydev::headers PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_polydev_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")

add_library(Polydev::polydev SHARED IMPORTED)
set_target_properties(Polydev::polydev PROPERTIES
  IMPORTED_LOCATION "${_polydev_prefix}/lib/libpolydev.so.1"
  IMPORTED_SONAME libpolydev.so.1
  INTERFACE_LINK_LIBRARIES Polydev::headers)
unset(_polydev_prefix)
