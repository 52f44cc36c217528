archmux_library(archmux_drivers
  clang_compilation.cc
  clang_driver.cc
  command_line.cc
  compilation.cc
  compiler_lookup.cc
  driver.cc
  nvcc_compilation.cc
  nvcc_driver.cc
  nvcc_predictions.cc
  parallelism.cc)
target_link_libraries(archmux_drivers PUBLIC archmux_executor)

configure_file(lto-make.sh ${PROJECT_BINARY_DIR}/lib/archmux/lto-make COPYONLY)
install(PROGRAMS lto-make.sh DESTINATION lib/archmux RENAME lto-make)
