# A project of its own, which uses an installed Octavo.
cmake_minimum_required(VERSION 3.22)
project(octavo_examples LANGUAGES C CXX)

find_package(octavo 0.1 REQUIRED)

add_executable(run c/run.c)
target_link_libraries(run PRIVATE octavo::c)

add_executable(quantize cpp/quantize.cc)
target_link_libraries(quantize PRIVATE octavo::octavo)
