# The module zoo.engine._cuda, against the libraries in NVIDIA's wheels.
set(ZOO_CUDA_ARCHS "all" CACHE STRING "GPUs to compile for: 'all', or a list such as 80,90")
option(ZOO_CUDA_EMULATOR "Also build the tests' twin of the module, which needs no GPU" OFF)

if(ZOO_CUDA_ARCHS STREQUAL "all")
  # The last one also gets PTX, for later GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90-real 100-real 120)
else()
  string(REPLACE "," ";" CMAKE_CUDA_ARCHITECTURES "${ZOO_CUDA_ARCHS}")
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "zoo needs nvcc 13, but ${CMAKE_CUDA_COMPILER} is ${CMAKE_CUDA_COMPILER_VERSION}")
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cudnn as m; print(m.__path__[0])"
                OUTPUT_VARIABLE cudnn_wheel OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET cudnn_wheel PARENT_PATH wheels)
set(wheel_names cu13 cudnn nccl)
list(TRANSFORM wheel_names REPLACE ".+" "${wheels}/\\0/include" OUTPUT_VARIABLE wheel_includes)
# The toolkit's runtime headers come first: they must match nvcc.
include_directories(SYSTEM ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${wheel_includes})
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fvisibility=hidden>)

# The headers that NVRTC compiles maps from travel inside the module, as names and texts.
file(GLOB embedded RELATIVE ${PROJECT_SOURCE_DIR}/csrc CONFIGURE_DEPENDS ../math/*.h map/*.h thread.h)
foreach(name IN LISTS embedded)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../${name})
  file(READ ../${name} text)
  string(APPEND headers "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/kernel_headers.h CONTENT "@headers@" @ONLY)

set(launch_sources launch.cpp map/compiler.cpp)  # The emulator has its own.
file(GLOB_RECURSE host_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM host_sources ${launch_sources})
list(APPEND host_sources ../bindings/cuda.cpp ../bindings/nccl.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)

add_library(cuda_host OBJECT ${host_sources} ../core/kernel.cpp)
target_link_libraries(cuda_host PRIVATE pybind11::module)

pybind11_add_module(_cuda NO_EXTRAS ../bindings/cuda_module.cpp ${kernel_sources} ${launch_sources})
target_compile_definitions(_cuda PRIVATE ZOO_MODULE=_cuda)
# Denormals count as zero, as in the CPU's kernels. Division and roots stay exact.
target_compile_options(_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--ftz=true;--expt-relaxed-constexpr;\
-Xcompiler=-Wall,-Wextra;$<$<BOOL:${ZOO_WERROR}>:--Werror=all-warnings;-Xcompiler=-Werror>>")
# Not libcuda: the module must load on a machine without a driver.
target_link_libraries(_cuda PRIVATE cuda_host ${wheels}/cu13/lib/libcudart.so.13
                      ${wheels}/cu13/lib/libcublasLt.so.13 ${wheels}/cudnn/lib/libcudnn.so.9
                      ${wheels}/cu13/lib/libnvrtc.so.13 ${wheels}/nccl/lib/libnccl.so.2 Threads::Threads)
# No RPATH: zoo.engine.cuda.runtime loads them from wherever Python finds the wheels.
set_target_properties(_cuda PROPERTIES SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS _cuda DESTINATION zoo/engine)

if(ZOO_CUDA_EMULATOR)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/cuda/emulator emulator)
endif()
