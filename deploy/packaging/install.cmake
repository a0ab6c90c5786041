# What `cmake --install` installs, and how `cpack` makes a Debian package of the runtime component.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(here ${CMAKE_CURRENT_LIST_DIR})

# The kernels, and the compiler's own C++ library, are private and stay off the loader's path.
set(private lib/learnd)
set_target_properties(learnd learnctl PROPERTIES INSTALL_RPATH $ORIGIN/../${private})
install(FILES ${cxx_library} DESTINATION ${private} RENAME libstdc++.so.6 COMPONENT runtime)
install(TARGETS learnd learnctl COMPONENT runtime)
install(TARGETS learnd_kernels LIBRARY DESTINATION ${private} COMPONENT runtime)
foreach(level v3 v4)
  if(TARGET learnd_kernels_${level})
    install(TARGETS learnd_kernels_${level}
            LIBRARY DESTINATION ${private}/glibc-hwcaps/x86-64-${level} COMPONENT runtime)
  endif()
endforeach()
install(DIRECTORY proto/learnd proto/inference
        DESTINATION ${CMAKE_INSTALL_DATADIR}/learnd/proto COMPONENT runtime)

set_target_properties(learnd_client PROPERTIES EXPORT_NAME client)
target_compile_features(learnd_client INTERFACE cxx_std_23)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/learnd)
install(TARGETS learnd_client learnd_codec learnd_data learnd_messages learnd_service
        EXPORT learnd-targets COMPONENT development INCLUDES DESTINATION ${headers})
install(FILES client/client.h client/types.h DESTINATION ${headers}/client COMPONENT development)
install(FILES client/files/table_reader.h DESTINATION ${headers}/client/files COMPONENT development)
install(DIRECTORY core/data DESTINATION ${headers}/core COMPONENT development
        FILES_MATCHING PATTERN *.h)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/learnd)
install(EXPORT learnd-targets NAMESPACE learnd:: DESTINATION ${package} COMPONENT development)
write_basic_package_version_file(learnd-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${here}/learnd-config.cmake ${PROJECT_BINARY_DIR}/learnd-config-version.cmake
        DESTINATION ${package} COMPONENT development)

# Only the Debian package has these, since their paths are fixed.
install(FILES ${here}/learnd.service DESTINATION /lib/systemd/system
        COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${here}/learnd.default DESTINATION /etc/default RENAME learnd
        COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL runtime service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The learnd project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Server that trains, serves and updates machine-learning models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It comes with the command learnctl and a systemd unit.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ./usr/${private})
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${here}/conffiles ${here}/postinst ${here}/prerm ${here}/postrm)
include(CPack)
