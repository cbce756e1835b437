# Python_EXECUTABLE chooses the interpreter, which needs NumPy and nanobind.
# A wheel for 3.12 or later uses the stable ABI.
find_package(Python 3.10 REQUIRED
             COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(octavo_python STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)
  endif()
endforeach()
target_include_directories(octavo_python PRIVATE .)
target_compile_definitions(octavo_python PRIVATE OCTAVO_VERSION="${PROJECT_VERSION}")
target_link_libraries(octavo_python PRIVATE octavo_render Python::NumPy)
target_link_options(octavo_python PRIVATE LINKER:--exclude-libs,ALL)

# With the links beside the module, PYTHONPATH=build/python imports the package from the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/octavo)
set_target_properties(octavo_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/lib)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
foreach(library liboctavo_c.so liboctavo_c.so.${PROJECT_VERSION_MAJOR})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/${library} ${package}/lib/${library} SYMBOLIC)
endforeach()
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/octavo octavo/*.py)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/octavo/${module} ${package}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS octavo_python DESTINATION octavo)
endif()
