find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED)

set(ARCHMUX_REAPI_PROTOS /usr/src/bazel-bootstrap/third_party CACHE PATH
    "Directory with the protocol definitions in remoteapis/ and googleapis/ (Debian: bazel-bootstrap-source)")
set(services build/bazel/remote/execution/v2/remote_execution google/bytestream/bytestream)
set(messages ${services} build/bazel/semver/semver google/api/annotations google/api/http google/longrunning/operations
             google/rpc/error_details google/rpc/status)
if(NOT EXISTS ${ARCHMUX_REAPI_PROTOS}/remoteapis)
  message(FATAL_ERROR "${ARCHMUX_REAPI_PROTOS}/remoteapis is missing: run deploy/setup.sh build")
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(protoc protobuf::protoc -I${ARCHMUX_REAPI_PROTOS}/remoteapis -I${ARCHMUX_REAPI_PROTOS}/googleapis)
list(TRANSFORM messages APPEND .proto OUTPUT_VARIABLE message_files)
list(TRANSFORM services APPEND .proto OUTPUT_VARIABLE service_files)
list(TRANSFORM messages APPEND .pb.cc)
list(TRANSFORM services APPEND .grpc.pb.cc)
set(sources ${messages} ${services})
list(TRANSFORM sources PREPEND ${generated}/)
list(TRANSFORM sources REPLACE "cc$" h OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${protoc} --cpp_out=${generated} ${message_files}
  COMMAND ${protoc} --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${service_files})
add_library(archmux_reapi STATIC ${sources})
# protoc defines two static arrays with the same names in every source, so a unity build adds a suffix to each.
set_target_properties(archmux_reapi PROPERTIES UNITY_BUILD_UNIQUE_ID SOURCE_ID UNITY_BUILD_CODE_BEFORE_INCLUDE [[
#define ADD_SUFFIX(name, suffix) __CONCAT(name, suffix)
#define schemas ADD_SUFFIX(schemas_, SOURCE_ID)
#define file_default_instances ADD_SUFFIX(file_default_instances_, SOURCE_ID)]])
# Network latency dominates their run time, so optimization would only lengthen the build.
target_compile_options(archmux_reapi PRIVATE -O0 -w)
target_link_libraries(archmux_reapi PUBLIC archmux_proto PkgConfig::GRPC)

add_executable(archmux-remote action.cc blob_store.cc channel.cc circuit_breaker.cc config.cc main.cc request_handler.cc)
archmux_expose_directory(archmux-remote PRIVATE)
target_link_libraries(archmux-remote PRIVATE archmux_reapi archmux_ipc Boost::headers fmt::fmt OpenSSL::Crypto Threads::Threads)
