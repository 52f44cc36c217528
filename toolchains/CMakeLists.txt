archmux_library(archmux_toolchains
  diagnostics.cc
  expand.cc
  plan_builder.cc
  relocation.cc
  shell.cc
  tool_habits.cc
  clang/depfile.cc
  clang/halves.cc
  clang/late_binding.cc
  clang/listing.cc
  clang/options.cc
  clang/plan.cc
  clang/rewrite.cc
  elf/debug_info.cc
  elf/object.cc
  nvcc/closure.cc
  nvcc/depfile.cc
  nvcc/fatbin_source.cc
  nvcc/host_flags.cc
  nvcc/host_unit.cc
  nvcc/late_binding.cc
  nvcc/listing.cc
  nvcc/options.cc
  nvcc/plan.cc
  nvcc/rewrite.cc)
# By name, so that the launcher's -static picks the archives.
target_link_libraries(archmux_toolchains PUBLIC archmux_proto PRIVATE dw elf z)
