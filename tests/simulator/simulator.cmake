# Compiles the CUDA sources as C++, and has the bindings send CPU tensors to them.
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
add_kernels(cuda
  SOURCES ${cuda_sources}
  OPTIONS -fno-strict-aliasing -Wall -Wno-unknown-pragmas -I${PROJECT_SOURCE_DIR}/tests
          -DFUZZYEXT_SIMULATE)
target_sources(bindings PRIVATE ${CMAKE_CURRENT_LIST_DIR}/fibres.cpp)
target_compile_definitions(bindings PRIVATE FUZZYEXT_SIMULATE)
