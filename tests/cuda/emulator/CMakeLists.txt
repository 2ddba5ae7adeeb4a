# zoo.engine._cuda_emulated: the CUDA module's own code, with its kernels compiled as C++ and with
# the files of this folder in place of NVIDIA's libraries.
file(GLOB emulator_sources CONFIGURE_DEPENDS *.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
pybind11_add_module(_cuda_emulated NO_EXTRAS ${PROJECT_SOURCE_DIR}/csrc/bindings/cuda_module.cpp
                    ${PROJECT_SOURCE_DIR}/csrc/core/threads.cpp ${kernel_sources} ${emulator_sources})
target_compile_definitions(_cuda_emulated PRIVATE ZOO_MODULE=_cuda_emulated)
target_compile_options(_cuda_emulated PRIVATE -O2 -fno-strict-aliasing -fwrapv)
target_link_libraries(_cuda_emulated PRIVATE cuda_host Threads::Threads)
# Its calls must reach its own stand-ins even in a process that has loaded the real libraries.
target_link_options(_cuda_emulated PRIVATE LINKER:-Bsymbolic)
set_target_properties(_cuda_emulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS _cuda_emulated DESTINATION zoo/engine)
