# CPack runs this script on the staged files, to make the changes that are specific to each package format.
set(staging_root ${CPACK_TEMPORARY_DIRECTORY})

function(finish_deb)
  set(staging_root ${staging_root}/usr)
  file(COPY ${staging_root}/share/archmux/archmuxd.toml DESTINATION ${staging_root}/../etc/archmux)
  file(GLOB pages ${staging_root}/share/man/*/*)
  execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Bundles the shared libraries and the dynamic loader of every program except the static launcher, so that they
# run with any C library.
function(finish_tarball)
  set(runtime_directory ${staging_root}/lib/archmux/runtime)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${staging_root}/bin/archmuxd ${staging_root}/bin/archmuxctl ${staging_root}/bin/archmux-remote
       RESOLVED_DEPENDENCIES_VAR libraries)
  file(MAKE_DIRECTORY ${runtime_directory} ${staging_root}/share/doc/archmux/runtime)
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} real_path)
    # The programs locate their other files relative to the loader's directory.
    if(name MATCHES "^ld")
      file(COPY_FILE ${real_path} ${staging_root}/bin/.archmux-loader)
    else()
      file(COPY_FILE ${real_path} ${runtime_directory}/${name})
    endif()
    cmake_path(GET real_path FILENAME name)
    execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCH "^[^:]+" owner ${owner})
    file(COPY_FILE /usr/share/doc/${owner}/copyright ${staging_root}/share/doc/archmux/runtime/${owner}.copyright)
  endforeach()
  foreach(program archmuxd archmuxctl archmux-remote)
    file(RENAME ${staging_root}/bin/${program} ${runtime_directory}/${program})
    file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/run-bundled.sh ${staging_root}/bin/${program})
  endforeach()
endfunction()

if(CPACK_GENERATOR STREQUAL DEB)
  finish_deb()
else()
  finish_tarball()
endif()
# The units contain the staging directory, so strip it. systemd searches /usr/local and /usr for a bare program name.
file(GLOB_RECURSE units ${staging_root}/archmuxd.service)
foreach(unit ${units})
  file(READ ${unit} text)
  string(REGEX REPLACE "=/[^\n]*/bin/archmuxd" "=archmuxd" text "${text}")
  file(WRITE ${unit} "${text}")
endforeach()
