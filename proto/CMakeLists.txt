set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(schemas cache.proto remote.proto step.proto wire.proto)
list(TRANSFORM schemas REPLACE "(.*)proto" "${generated}/proto/\\1pb.cc" OUTPUT_VARIABLE schema_sources)
list(TRANSFORM schema_sources REPLACE "cc$" h OUTPUT_VARIABLE schema_headers)
list(TRANSFORM schemas PREPEND proto/ OUTPUT_VARIABLE schema_paths)
add_custom_command(
  OUTPUT ${schema_sources} ${schema_headers}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated} ${schema_paths}
  DEPENDS ${schemas})
add_custom_command(
  OUTPUT ${generated}/proto/control.pb.cc ${generated}/proto/control.pb.h
         ${generated}/proto/control.grpc.pb.cc ${generated}/proto/control.grpc.pb.h
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_PLUGIN} proto/control.proto
  DEPENDS control.proto)

# Each program picks its own Protobuf runtime: the launcher the static lite one, the others the full one.
archmux_library(archmux_proto endpoint.cc framing.cc names.cc plan_state.cc base/path_mapper.cc base/process_info.cc
                base/read_file.cc base/resource_limits.cc base/shell.cc base/strings.cc ${schema_sources})
target_include_directories(archmux_proto SYSTEM PUBLIC ${generated})
target_link_libraries(archmux_proto INTERFACE
                      $<IF:$<BOOL:$<TARGET_PROPERTY:ARCHMUX_LITE>>,protobuf-lite,protobuf::libprotobuf>)

add_library(archmux_control STATIC ${generated}/proto/control.pb.cc ${generated}/proto/control.grpc.pb.cc)
target_link_libraries(archmux_control PUBLIC archmux_proto PkgConfig::GRPC)
