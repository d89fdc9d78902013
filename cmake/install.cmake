# What `cmake --install` and CPack deliver. Every path in it is relative, so the installed tree can be moved.

if(NOT CMAKE_SIZEOF_VOID_P AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)  # unused, but GNUInstallDirs warns if it has to choose one without a compiler
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_DATADIR}/cmake/fusedops")

install(DIRECTORY include/fusedops TYPE INCLUDE FILES_MATCHING PATTERN *.hpp)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/licenses/fusedops")

# A file for each target, so that the package loads only those that are asked for.
install(TARGETS fusedops EXPORT fusedops-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS fusedops_host EXPORT fusedops-host-targets)
install(EXPORT fusedops-targets NAMESPACE fusedops:: DESTINATION "${package_folder}")
install(EXPORT fusedops-host-targets NAMESPACE fusedops:: DESTINATION "${package_folder}")

configure_file(cmake/fusedops-config.cmake.in package/fusedops-config.cmake @ONLY)
write_basic_package_version_file(package/fusedops-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_folder}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME fusedops-${PROJECT_VERSION})
  set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
  include(CPack)
  # CPack's source archive would take along whatever lies in the checkout. `git archive` does that job.
  file(REMOVE "${CPACK_SOURCE_OUTPUT_CONFIG_FILE}")
endif()
