#!/bin/sh
# Stands around rustc for our own crates, so that only their branches guide the fuzzer.
case " $* " in *" build_script_build "*) exec "$@" ;; esac
exec "$@" -C opt-level=2 -C debug-assertions=on -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=3 \
  -C llvm-args=-sanitizer-coverage-inline-8bit-counters -C llvm-args=-sanitizer-coverage-pc-table \
  -C llvm-args=-sanitizer-coverage-trace-compares
