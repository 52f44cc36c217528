# These link no archmux library, so they load into a compiler with any glibc.
function(archmux_preloaded name)
  add_library(archmux-${name} MODULE ${ARGN})
  target_compile_options(archmux-${name} PRIVATE -fno-sanitize=all -fno-exceptions -fno-stack-protector -U_FORTIFY_SOURCE
                                                 -U_GLIBCXX_ASSERTIONS)
  target_include_directories(archmux-${name} PRIVATE $<TARGET_PROPERTY:archmux_trace,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_options(archmux-${name} PRIVATE -fno-sanitize=all -nostdlib)
  set_target_properties(archmux-${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/archmux)
  install(TARGETS archmux-${name} DESTINATION lib/archmux)
endfunction()

archmux_preloaded(hugepages hugepages.cc)
archmux_preloaded(jobs jobs.cc)
archmux_preloaded(trace thread_limit.cc trace_calls.cc trace_contents.cc trace_exec.cc trace_log.cc trace_state.cc)

# Interposed functions call each other. Through an earlier preloaded library, such as fakeroot's, that would recurse.
target_link_options(archmux-trace PRIVATE -Wl,-Bsymbolic-functions)
target_compile_options(archmux-trace PRIVATE -fvisibility=hidden)
# Before glibc 2.34, dlsym has a library of its own.
target_link_libraries(archmux-jobs PRIVATE -Wl,--no-as-needed -l:libdl.so.2)
target_link_libraries(archmux-trace PRIVATE -Wl,--no-as-needed -l:libdl.so.2)


