# The VNNI kernel sets over SIMDe, for CPUs that lack them; qemu does not emulate them. These
# programs link their own registry, which lists those two sets alone.
set(flags -DOCTAVO_X86 -DOCTAVO_VNNI -DOCTAVO_EMULATED -mavx2 -mfma -O1 -Wno-psabi)
octavo_kernel_set(emulated_avxvnni 32 ${flags})
octavo_kernel_set(emulated_avx512vnni 64 ${flags})
add_library(emulated_registry OBJECT registry.cc)
target_link_libraries(emulated_registry PRIVATE octavo_kernels)
set(emulated emulated_registry octavo_set_emulated_avxvnni octavo_set_emulated_avx512vnni)
set_target_properties(${emulated} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(emulated_kernels_test)
target_link_libraries(emulated_kernels_test PRIVATE ${emulated} kernels_cases)
add_executable(emulated_octavo)
target_link_libraries(emulated_octavo PRIVATE ${emulated} octavo_cli)
