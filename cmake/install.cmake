# What `cmake --install` and CPack deliver. Every path in it is relative, so the installed tree can be moved.

if(NOT CMAKE_SIZEOF_VOID_P AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)  # unused, but GNUInstallDirs warns if it has to choose one without a compiler
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# One folder with precompiled ops and without, so that an install replaces the last one in its prefix.
set(package_folder "${CMAKE_INSTALL_DATADIR}/cmake/fusedops")
if(TARGET fusedops_precompiled)
  set(portability "")
  set(archive fusedops-${PROJECT_VERSION}-${FUSEDOPS_BACKEND}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(precompiled_backend ${FUSEDOPS_BACKEND})
else()
  set(portability ARCH_INDEPENDENT)
  set(archive fusedops-${PROJECT_VERSION})
  set(precompiled_backend none)
endif()

install(DIRECTORY include/fusedops TYPE INCLUDE FILES_MATCHING PATTERN *.hpp)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/licenses/fusedops")

# A file for each target, so that the package loads only those that are asked for.
install(TARGETS fusedops EXPORT fusedops-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS fusedops_host EXPORT fusedops-host-targets)
install(EXPORT fusedops-targets NAMESPACE fusedops:: DESTINATION "${package_folder}")
install(EXPORT fusedops-host-targets NAMESPACE fusedops:: DESTINATION "${package_folder}")
if(TARGET fusedops_precompiled)
  install(DIRECTORY "${fusedops_precompiled_folder}/include/fusedops" TYPE INCLUDE)
  install(TARGETS fusedops_precompiled EXPORT fusedops-precompiled-targets)
  install(EXPORT fusedops-precompiled-targets NAMESPACE fusedops:: DESTINATION "${package_folder}")
endif()

configure_file(cmake/fusedops-config.cmake.in to_install/fusedops-config.cmake @ONLY)
write_basic_package_version_file(to_install/fusedops-config-version.cmake COMPATIBILITY AnyNewerVersion ${portability})
install(FILES "${PROJECT_BINARY_DIR}/to_install/fusedops-config.cmake"
  "${PROJECT_BINARY_DIR}/to_install/fusedops-config-version.cmake" DESTINATION "${package_folder}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME ${archive})
  set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
  include(CPack)
  # CPack's source archive would take along whatever lies in the checkout. `git archive` does that job.
  file(REMOVE "${CPACK_SOURCE_OUTPUT_CONFIG_FILE}")
endif()
