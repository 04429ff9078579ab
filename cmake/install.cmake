# What `cmake --install` gives. The installed tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(lonnx_shared PROPERTIES EXPORT_NAME lonnx)
install(TARGETS lonnx_shared lonnx_static EXPORT lonnx INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS lonnx)
install(DIRECTORY include/lonnx TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lonnx)
write_basic_package_version_file(lonnx-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT lonnx NAMESPACE lonnx:: FILE lonnx-targets.cmake DESTINATION ${package_folder})
install(FILES cmake/lonnx-config.cmake ${PROJECT_BINARY_DIR}/lonnx-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT WIN32)
    set(private_libraries "-pthread -lm -ldl")
endif()
configure_file(cmake/lonnx.pc.in lonnx.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lonnx.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
