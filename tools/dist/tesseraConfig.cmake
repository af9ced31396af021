# Defines tessera::tessera for C++20, and tessera::c for the C ABI alone.
if(TARGET tessera::c)
  return()
endif()
get_filename_component(_tessera_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(tessera::c SHARED IMPORTED)
set_target_properties(tessera::c PROPERTIES
  IMPORTED_LOCATION "${_tessera_prefix}/lib/libtessera.so"
  INTERFACE_INCLUDE_DIRECTORIES "${_tessera_prefix}/include")

# The C++ API uses Abseil's types, in the version that comes with it.
file(GLOB _tessera_abseil "${_tessera_prefix}/lib/libabsl_*")
add_library(tessera::tessera INTERFACE IMPORTED)
set_target_properties(tessera::tessera PROPERTIES
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_LINK_LIBRARIES "tessera::c;${_tessera_abseil}")
