cmake_minimum_required(VERSION 3.25)
project(archmux VERSION 0.4.0 LANGUAGES CXX)

set(ARCHMUX_SANITIZE "" CACHE STRING "The sanitizers to build with, as in -fsanitize")
option(BUILD_TESTING "Build the unit tests and the scheduler's benchmarks" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# gcc 12 reports false -Wrestrict overlaps in std::string concatenation (gcc bug 105329).
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers -Wno-restrict
                    -ffunction-sections -fdata-sections)
add_compile_definitions(ARCHMUX_VERSION="${PROJECT_VERSION}")
add_link_options(-Wl,--gc-sections)
if(CMAKE_UNITY_BUILD)
  # One translation unit for each target, so names in anonymous namespaces must be unique within a target.
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  # gcc treats an included source as a header, where a member's type must not have internal linkage.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
if(ARCHMUX_SANITIZE)
  add_compile_options(-fsanitize=${ARCHMUX_SANITIZE} -fno-sanitize-recover=all -Wno-maybe-uninitialized -Wno-tsan
                      $<$<CXX_COMPILER_ID:Clang>:-w>)
  # The vptr check probes memory through a pipe, so it reports false errors in the tests that exhaust a
  # program's file descriptors. It stays enabled for the fuzzers, which clang builds.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-sanitize=vptr>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${ARCHMUX_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)

# A target exposes only its own directory, so including a part that is not linked fails to build.
function(archmux_expose_directory name scope)
  file(RELATIVE_PATH directory ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(GET directory PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${directory} SYMBOLIC)
  target_include_directories(${name} ${scope} ${root})
endfunction()

function(archmux_library name)
  add_library(${name} STATIC ${ARGN})
  archmux_expose_directory(${name} PUBLIC)
endfunction()

add_subdirectory(proto)
add_subdirectory(toolchains)
add_subdirectory(scheduler)
add_subdirectory(daemon)
add_subdirectory(client/process)
add_subdirectory(client/ipc)
add_subdirectory(client/settings)
add_subdirectory(client/trace)
add_subdirectory(client/cache)
add_subdirectory(client/executor)
add_subdirectory(client/drivers)
add_subdirectory(client/launcher)
add_subdirectory(client/ctl)
add_subdirectory(client/remote)

# The preloaded libraries redefine C library functions, so each source must see only the headers that it includes.
get_directory_property(preloaded_libraries DIRECTORY client/trace/preload BUILDSYSTEM_TARGETS)
set_target_properties(${preloaded_libraries} PROPERTIES UNITY_BUILD OFF)

install(TARGETS archmux archmuxd archmuxctl archmux-remote)
add_subdirectory(deploy)

if(BUILD_TESTING OR ARCHMUX_SANITIZE MATCHES fuzzer)
  add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
endif()
if(BUILD_TESTING)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/bench)
endif()
