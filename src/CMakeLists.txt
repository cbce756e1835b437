find_package(Threads REQUIRED)

add_library(octavo_headers INTERFACE)
target_include_directories(octavo_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)

octavo_layer(base USES headers LIBRARIES Threads::Threads)
octavo_layer(numerics USES base)
octavo_layer(graph USES numerics)
octavo_layer(ops USES graph)
octavo_layer(passes USES ops)
octavo_layer(runtime USES passes)
octavo_layer(api USES runtime)
target_include_directories(octavo_api PRIVATE .)
