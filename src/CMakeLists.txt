find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

set(codecs ZLIB::ZLIB JPEG::JPEG PNG::PNG
           ${MINIZIP_LIBRARY} ${STB_LIBRARY} ${EXIF_LIBRARY} ${CSV_LIBRARY} ${UTF8PROC_LIBRARY})
if(OCTAVO_STATIC_CODECS)
  # Debian's archives are not position-independent, so libraries still link the shared ones.
  set(archives jpeg png minizip stb exif csv utf8proc z)
  list(TRANSFORM archives REPLACE .+ -l:lib\\0.a)
  set(codecs "$<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,${archives},${codecs}>")
endif()

add_library(octavo_headers INTERFACE)
target_include_directories(octavo_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)

octavo_layer(base USES headers LIBRARIES Threads::Threads)
target_include_directories(octavo_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
octavo_layer(numerics USES base)
octavo_layer(graph USES numerics)
octavo_layer(ops USES graph)
octavo_add_operator_table()
octavo_layer(kernels USES numerics EXCLUDE vector)
octavo_add_kernel_sets()
octavo_layer(passes USES ops)
octavo_layer(formats USES passes)
octavo_schema(octavo_formats formats/tflite/schema.fbs)
target_include_directories(octavo_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
octavo_layer(runtime USES passes kernels)
octavo_layer(data USES numerics LIBRARIES ${codecs})
octavo_layer(model USES formats runtime)
octavo_layer(gradients USES runtime)
octavo_layer(quantize USES data model gradients)
octavo_layer(compare USES quantize)
octavo_layer(train USES compare)
octavo_layer(api USES train)
octavo_layer(render USES api LIBRARIES nlohmann_json::nlohmann_json)

# The C++ library. These layers define what it exports.
add_library(octavo SHARED $<TARGET_OBJECTS:octavo_api> $<TARGET_OBJECTS:octavo_model>
            $<TARGET_OBJECTS:octavo_data> $<TARGET_OBJECTS:octavo_base>)
add_library(octavo::octavo ALIAS octavo)
target_link_libraries(octavo PUBLIC $<BUILD_INTERFACE:octavo_headers> PRIVATE octavo_api)
target_compile_features(octavo PUBLIC cxx_std_20)
target_link_options(octavo PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
# Releases keep C++ source working, but change the layout of its types.
set_target_properties(octavo PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.cc)
add_library(octavo_cli OBJECT ${command_sources})
target_include_directories(octavo_cli PRIVATE .)
target_compile_definitions(octavo_cli PRIVATE OCTAVO_VERSION="${PROJECT_VERSION}")
target_link_libraries(octavo_cli PRIVATE octavo_render CLI11::CLI11)
add_executable(octavo_command)
target_link_libraries(octavo_command PRIVATE octavo_cli)
set_target_properties(octavo_command PROPERTIES OUTPUT_NAME octavo)

add_subdirectory(capi)

foreach(layer ${OCTAVO_UNOPTIMIZED})
  if(TARGET octavo_${layer})
    target_compile_options(octavo_${layer} PRIVATE -O0)
  endif()
endforeach()

# It includes fmt in another way than the rest.
set_source_files_properties(base/format.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(CMAKE_BUILD_TYPE STREQUAL Release)
  # Most code runs once for each node, and is built for a small size or in little time.
  set(without_slow_passes -fno-ipa-icf -fno-ipa-modref -fno-schedule-insns2 -fno-tree-pre -fno-gcse
                          -fno-expensive-optimizations -fno-rerun-cse-after-loop)
  set_property(TARGET octavo_base octavo_graph octavo_passes octavo_formats octavo_model
               APPEND PROPERTY COMPILE_OPTIONS -Os "$<$<CXX_COMPILER_ID:GNU>:${without_slow_passes}>")
  set_property(TARGET octavo_api octavo_render octavo_cli APPEND PROPERTY COMPILE_OPTIONS -Og)
  set_property(TARGET octavo_quantize octavo_compare octavo_train
               APPEND PROPERTY COMPILE_OPTIONS -O1)

  # g++ inlines what gains most first, and the rest would only add a fifth to their size.
  set(sparing --param=inline-unit-growth=2 -fno-reorder-blocks-and-partition -fno-align-functions
              -fno-align-jumps -freorder-blocks-algorithm=simple)
  set_property(TARGET octavo_numerics octavo_ops octavo_runtime
               APPEND PROPERTY COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:${sparing}>")

  # These have plain loops that are worth vectorizing.
  target_compile_options(octavo_runtime PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
  set_source_files_properties(
    base/hash.cc ops/blocks/stored_matrix.cc ops/recurrent/recurrence_steps.cc
    quantize/dynamic/block_rounding.cc quantize/dynamic/fitting.cc PROPERTIES COMPILE_OPTIONS -O3)
endif()
