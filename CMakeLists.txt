cmake_minimum_required(VERSION 3.26)
project(zoo LANGUAGES CXX)

set(ZOO_ISAS "all" CACHE STRING
    "Instruction sets to build: a list of names, 'all', 'native' (this machine's best) or 'emulated'")
option(ZOO_CUDA "Also build the CUDA module" OFF)
option(ZOO_WERROR "Treat warnings as errors" OFF)
option(ZOO_SANITIZE "Check memory accesses and undefined behaviour at run time" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move one instruction set's code into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(csrc ${PROJECT_BINARY_DIR})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;$<$<BOOL:${ZOO_WERROR}>:-Werror>>")
# Clang warns that it cannot vectorise the formulas that call the C library, such as sin.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-Wno-pass-failed>)
if(ZOO_SANITIZE)
  add_compile_definitions(ZOO_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -Wno-error)
  add_link_options(-fsanitize=address,undefined)
endif()

# Best first.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(known_isas neon)
else()
  set(known_isas avx512_bf16 avx512 avx2 baseline)
endif()
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
set(flags_avx512_bf16 ${flags_avx512} -mavx512bf16 -mavx512vnni)
set(flags_emulated -DZOO_EMULATED -O1)

string(REPLACE "," ";" wanted_isas "${ZOO_ISAS}")
if("all" IN_LIST wanted_isas)
  list(APPEND wanted_isas ${known_isas})
elseif("native" IN_LIST wanted_isas)
  try_run(probe_status probe_built ${PROJECT_BINARY_DIR}/probe
          ${PROJECT_SOURCE_DIR}/csrc/core/isa_probe.cpp
          RUN_OUTPUT_VARIABLE native_isa ARGS ${known_isas})
  list(APPEND wanted_isas ${native_isa})
endif()

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
foreach(isa IN LISTS known_isas ITEMS emulated)
  if(isa IN_LIST wanted_isas)
    add_library(kernels_${isa} OBJECT ${kernel_sources})
    target_compile_definitions(kernels_${isa} PRIVATE ZOO_ISA=${isa})
    # None of these changes a result that IEEE 754 defines, beyond fusing multiply and add.
    target_compile_options(kernels_${isa} PRIVATE
                           -ffp-contract=fast -fno-math-errno -fno-trapping-math -fwrapv
                           ${flags_${isa}})
    string(APPEND built_isas " X(${isa})")
    # The linker keeps the first copy of a standard-library template, so the plainest build leads.
    list(PREPEND kernel_objects $<TARGET_OBJECTS:kernels_${isa}>)
  endif()
endforeach()
if(NOT built_isas)
  message(FATAL_ERROR "ZOO_ISAS=${ZOO_ISAS} names none of: all native ${known_isas}")
endif()
file(CONFIGURE OUTPUT built_isas.h CONTENT "#define ZOO_BUILT_ISAS(X)${built_isas}\n")

pybind11_add_module(_core csrc/bindings/core.cpp csrc/bindings/describe.cpp
                    csrc/bindings/dlpack.cpp csrc/bindings/launch.cpp
                    csrc/bindings/objects.cpp csrc/bindings/storage.cpp
                    csrc/core/isa.cpp csrc/core/kernel.cpp csrc/core/plan.cpp
                    csrc/core/storage.cpp csrc/core/threads.cpp)
target_link_libraries(_core PRIVATE ${kernel_objects} Threads::Threads)
install(TARGETS _core DESTINATION zoo/engine)

file(GLOB image_sources CONFIGURE_DEPENDS csrc/image/*.cpp)
pybind11_add_module(_image csrc/bindings/image.cpp ${image_sources})
install(TARGETS _image DESTINATION zoo/datasets)

if(ZOO_CUDA)
  add_subdirectory(csrc/cuda)
endif()
