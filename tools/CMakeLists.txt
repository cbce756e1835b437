add_executable(operator_docs operator_docs.cc)
target_link_libraries(operator_docs PRIVATE octavo_quantize)

set(page ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_custom_target(update_operator_docs COMMAND operator_docs > ${page})
add_test(NAME operator_docs_are_current
         COMMAND sh -c "\"$@\" | diff -u \"$0\" -"
                 ${page} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:operator_docs>)
