#!/bin/sh
# Runs the program of this name with the bundled loader and shared libraries.
script_path=$(readlink -f "$0")
runtime_directory=${script_path%/*/*}/lib/archmux/runtime
exec "${script_path%/*}/.archmux-loader" --library-path "$runtime_directory" "$runtime_directory/${script_path##*/}" "$@"
