cmake_minimum_required(VERSION 3.22)
project(octavo VERSION 0.1.0 LANGUAGES CXX)

option(OCTAVO_TESTS "Build the tests" OFF)
option(OCTAVO_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/layers.cmake)
include(cmake/schema.cmake)

add_subdirectory(src)
if(OCTAVO_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tools)
endif()
