# Each is a libFuzzer program, so it needs clang. It is only guided by coverage if fuzzer-no-link is
# among the sanitizers, but it can always be given files to try.
foreach(name model compiled npy pb)
    add_executable(fuzz_${name} ${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE test_support -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()
foreach(name model pb)
    target_sources(fuzz_${name} PRIVATE protobuf_mutator.c)
endforeach()
add_custom_target(fuzzers DEPENDS fuzz_model fuzz_compiled fuzz_npy fuzz_pb)
