# The layers guide the fuzzer. The vector kernels and the tests would only be slowed.
get_property(layers GLOBAL PROPERTY OCTAVO_LAYERS)
set_property(TARGET ${layers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

add_compile_options(-O0)
add_library(fuzz_target OBJECT target.cc)
target_link_libraries(fuzz_target PUBLIC octavo_api)

file(GLOB sources CONFIGURE_DEPENDS targets/*.cc)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_include_directories(fuzz_${name} PRIVATE .)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_target)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
