# fusedops_read_version(<variable>): the version as the headers give it, so that it is written down once.
function(fusedops_read_version variable)
  set(header "${CMAKE_CURRENT_SOURCE_DIR}/include/fusedops/core/version.hpp")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(STRINGS "${header}" parts REGEX "^#define FUSEDOPS_VERSION_(MAJOR|MINOR|PATCH) [0-9]+$")
  list(TRANSFORM parts REPLACE "^.* " "")
  list(JOIN parts . version)
  set(${variable} ${version} PARENT_SCOPE)
endfunction()
