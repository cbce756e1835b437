# octavo_schema(<target> <schema.fbs, relative to src>)
#
# Lets <target> include <schema>_generated.h. The header is made when configuring, so that editors
# and linters find it before anything is built. Only FlatBuffers' headers are used, not its library.
function(octavo_schema target schema)
  find_program(FLATC flatc REQUIRED)
  set(source ${PROJECT_SOURCE_DIR}/src/${schema})
  set(staging ${PROJECT_BINARY_DIR}/flatc)
  execute_process(COMMAND ${FLATC} --cpp -o ${staging} ${source} COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})

  string(REPLACE .fbs _generated.h header ${schema})
  cmake_path(GET header FILENAME name)
  cmake_path(GET header PARENT_PATH folder)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated}/${folder})
  file(COPY_FILE ${staging}/${name} ${generated}/${header} ONLY_IF_DIFFERENT)
  target_include_directories(${target} SYSTEM PRIVATE ${generated})
  target_compile_definitions(${target} PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
endfunction()
