# Cross-builds on Debian, against the libraries that scripts/fetch-arm64-libraries unpacks.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH project_root)
set(libraries ${project_root}/build/aarch64/libraries/usr)
set(CMAKE_PREFIX_PATH ${libraries})
set(CMAKE_CXX_FLAGS_INIT "-isystem ${libraries}/include/aarch64-linux-gnu -Wno-psabi")
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
