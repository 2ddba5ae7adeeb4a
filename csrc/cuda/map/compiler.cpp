// NVRTC keeps what it has compiled in the driver's cache on disk, so this one need not last.
#include "cuda/map/compiler.h"

#include <nvrtc.h>

#include <future>
#include <semaphore>
#include <sstream>

namespace zoo::cuda {

template <>
std::string describe(nvrtcResult status) {
  return nvrtcGetErrorString(status);
}

namespace {

constexpr std::pair<const char*, const char*> kHeaders[] = {
    {"cmath", ""},
    {"cstdint", ""},
    {"type_traits", ""},
#include "kernel_headers.h"
};

std::string type_of(const Code& code) {
  static constexpr const char* kElements[] = {
      "float", "math::BFloat16", "math::Float16", "int32_t", "int64_t", "uint8_t", "Boolean"};
  std::ostringstream text;
#define ZOO_WRITE(type, name) text << #type "(" << int(fields.name) << "),";
  const auto write_step = [&](const Step& fields) { ZOO_STEP_FIELDS(ZOO_WRITE) };
  const auto write_tape = [&](const Tape& fields) { ZOO_TAPE_FIELDS(ZOO_WRITE) };
#undef ZOO_WRITE
  text << "KnownCode<Tape{", write_tape(code), text << "}";
  for (const Step& step : code.steps) {
    text << ",\n  KnownStep<Step{", write_step(step), text << "}, ";
    text << kElements[int(step.dtype)] << ">";
  }
  return text.str() + ">";
}

std::string source_of(const Form& form) {
  return "#include \"cuda/map/standard.h\"\n#include \"cuda/map/known.h\"\n"
         "using namespace zoo;\nusing namespace zoo::cuda;\n"
         "extern \"C\" __global__ void __launch_bounds__(kMostThreads, 2)\n"
         "map(const __grid_constant__ Words<" +
         std::to_string(form.words) + "> words) {\nrun_map<" + type_of(form.code) + ",\n" +
         type_of(form.sequel) + ">(words.values);\n}\n";
}

nvrtcResult destroy(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

// The newest GPU that NVRTC knows, if this one is newer. The driver then finishes the job.
int target_for(int capability) {
  int count = 0;
  ZOO_CHECK(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  ZOO_CHECK(nvrtcGetSupportedArchs, known.data());
  std::erase_if(known, [&](int target) { return target > capability; });
  return known.empty() ? capability : known.back();
}

class Compiled {
 public:
  explicit Compiled(const Form& form)
      : code_(std::async(std::launch::async, [form, target = capability()] {
          static std::counting_semaphore<> cores(std::max(std::thread::hardware_concurrency(), 1u));
          cores.acquire();
          const std::shared_ptr<void> turn(nullptr, [](void*) { cores.release(); });
          return machine_code(form, target);
        })) {}

  void wait() const { code_.wait(); }

  void launch(const Grid& grid, std::vector<int64_t>& words) {
    if (!kernel_) {
      shared_stream();  // It makes the device current.
      cudaLibrary_t library = nullptr;
      ZOO_CHECK(cudaLibraryLoadData, &library, code_.get().data(), nullptr, nullptr, 0, nullptr,
                nullptr, 0);
      ZOO_CHECK(cudaLibraryGetKernel, &kernel_, library, "map");
    }
    void* parameters[] = {words.data()};
    launch_function(grid, kernel_, parameters);
  }

 private:
  std::shared_future<std::string> code_;
  cudaKernel_t kernel_ = nullptr;
};

// By source. They stay loaded, since graphs refer to them. Python's lock guards it.
auto& compiled = *new std::map<std::string, Compiled>;

}  // namespace

std::string machine_code(const Form& form, int capability) {
  std::vector<const char*> names, texts;
  for (const auto& [name, text] : kHeaders) names.push_back(name), texts.push_back(text);
  nvrtcProgram program = nullptr;
  ZOO_CHECK(nvrtcCreateProgram, &program, source_of(form).c_str(), "map.cu", int(names.size()),
            texts.data(), names.data());
  const Owned<nvrtcProgram, destroy> owner(program);

  const int target = target_for(capability);
  const bool is_known = target == capability;
  const std::string gpu = (is_known ? "-arch=sm_" : "-arch=compute_") + std::to_string(target);
  const char* options[] = {gpu.c_str(), "-std=c++20", "-default-device", "-ftz=true", "-minimal"};
  const auto read = [&](auto get_size, auto get) {
    size_t size = 0;
    ZOO_CHECK(get_size, program, &size);
    std::string text(size, '\0');
    ZOO_CHECK(get, program, text.data());
    return text;
  };
  if (nvrtcCompileProgram(program, int(std::size(options)), options) != NVRTC_SUCCESS) {
    throw Error("NVRTC could not compile a kernel: " +
                read(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  }
  return is_known ? read(nvrtcGetCUBINSize, nvrtcGetCUBIN) : read(nvrtcGetPTXSize, nvrtcGetPTX);
}

Launcher compile(const Form& form) {
  Compiled* kernel = &compiled.try_emplace(source_of(form), form).first->second;
  return std::bind_front(&Compiled::launch, kernel);
}

void finish_compiling() {
  for (const auto& [source, kernel] : compiled) kernel.wait();
}

}  // namespace zoo::cuda
