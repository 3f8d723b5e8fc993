# One library holds the ops for both devices. The thin module fuzzyext._C links to it.
cmake_minimum_required(VERSION 3.25.2)
project(fuzzyext LANGUAGES CXX)

set(FUZZYEXT_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (where nvcc is found), ON or OFF")
set(FUZZYEXT_INSTRUMENT "" CACHE STRING "For tests/instrumented.py: simulator or sanitizers")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
function(find_python_package name result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${folder} PARENT_SCOPE)
endfunction()
if(NOT FUZZYEXT_TORCH_DIR)
  find_python_package(torch FUZZYEXT_TORCH_DIR)
endif()
find_python_package(pybind11 pybind11_ROOT)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB bind_sources CONFIGURE_DEPENDS csrc/bind/*.cpp)
file(GLOB cpu_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)

# The bindings use only the stable ABI of torch 2.10, so the binary outlives an upgrade of torch.
# find_package(Torch) is left out because it wants a whole CUDA toolkit.
add_library(bindings OBJECT csrc/runtime.cpp csrc/threads/team.cpp ${bind_sources})
target_include_directories(bindings SYSTEM PRIVATE ${FUZZYEXT_TORCH_DIR}/include)
target_compile_definitions(bindings PRIVATE TORCH_TARGET_VERSION=0x020a000000000000)
target_compile_options(bindings PRIVATE -O1)

# Of the copies of a shared inline function, the linker keeps the first. So the bindings come
# first and the widest instruction set last, or an old CPU could meet instructions that it lacks.
add_library(fuzzyext_ops SHARED $<TARGET_OBJECTS:bindings>)
target_link_libraries(fuzzyext_ops PRIVATE
  ${FUZZYEXT_TORCH_DIR}/lib/libtorch_cpu${CMAKE_SHARED_LIBRARY_SUFFIX} ${CMAKE_DL_LIBS}
  Threads::Threads)
if(LINUX AND NOT FUZZYEXT_INSTRUMENT)
  # The static CUDA runtime must stay private, or it would clash with torch's own.
  target_link_options(fuzzyext_ops PRIVATE LINKER:-z,defs LINKER:--exclude-libs,ALL)
endif()

if(FUZZYEXT_INSTRUMENT)
  set(sanitize -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(fuzzyext_ops PRIVATE -fsanitize=address,undefined)
endif()

# Compiles one set of kernels into the library. `target` is a fuzzyext::Target.
function(add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS")
  add_library(${target}_kernels OBJECT ${arg_SOURCES})
  target_compile_definitions(${target}_kernels PRIVATE FUZZYEXT_TARGET=${target})
  target_compile_options(${target}_kernels PRIVATE ${arg_OPTIONS} ${sanitize})
  target_sources(fuzzyext_ops PRIVATE $<TARGET_OBJECTS:${target}_kernels>)
endfunction()

if(FUZZYEXT_INSTRUMENT STREQUAL simulator)
  include(tests/simulator/simulator.cmake)
else()
  set(cpu SOURCES ${cpu_sources} OPTIONS -ffp-contract=fast -fno-math-errno -Wall)
  add_kernels(baseline ${cpu})
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_definitions(bindings PRIVATE FUZZYEXT_X86)
    add_kernels(avx2 ${cpu} -mavx2 -mfma)
    add_kernels(avx512 ${cpu} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma
                -mprefer-vector-width=512)
  endif()
  if(FUZZYEXT_CUDA AND NOT FUZZYEXT_INSTRUMENT)
    include(buildsys/cuda.cmake)
  endif()
endif()

pybind11_add_module(_C NO_EXTRAS csrc/module.cpp)
target_compile_options(_C PRIVATE -O0)
list(JOIN cuda_architectures " " cuda_architectures)
target_compile_definitions(_C PRIVATE
  FUZZYEXT_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  FUZZYEXT_CUDA_VERSION="${cuda_version}"
  FUZZYEXT_CUDA_ARCHITECTURES="${cuda_architectures}")
target_link_libraries(_C PRIVATE fuzzyext_ops)
set_target_properties(_C PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
install(TARGETS _C fuzzyext_ops LIBRARY DESTINATION fuzzyext)
