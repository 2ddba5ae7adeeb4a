// A recurrent layer through cuDNN. core/recurrent.h describes the arguments. What is kept is
// cuDNN's own arrangement of the weights, and then its reserve space.
#include "core/recurrent.h"

#include <algorithm>

#include "cuda/dnn.h"
#include "cuda/kernels.h"

namespace zoo::cuda {
namespace {

template <class Handle, auto kCreate, auto kDestroy>
class Described {
 public:
  Described() {
    Handle created = nullptr;
    check(kCreate(&created), "creating a cuDNN descriptor");
    handle_.reset(created);
  }
  operator Handle() const { return handle_.get(); }

 private:
  Owned<Handle, kDestroy> handle_;
};

#define ZOO_DESCRIBED(kind)                                           \
  Described<cudnn##kind##Descriptor_t, cudnnCreate##kind##Descriptor, \
            cudnnDestroy##kind##Descriptor>

size_t padded(size_t bytes) { return (bytes + 255) / 256 * 256; }

class Layer : public Kernel, protected RecurrentLayer {
 protected:
  explicit Layer(const KernelSpec& spec)
      : RecurrentLayer(spec),
        mode_(training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE),
        host_lengths_(batch, int32_t(steps)),
        lengths_(upload(host_lengths_.data(), batch * sizeof(int32_t))) {
    if (steps * batch * std::max(inputs, gates * hidden) > INT32_MAX) {
      throw std::invalid_argument("recurrent: cuDNN takes at most 2**31 gate values a layer");
    }
    algorithm = "cuDNN";
    executed_flops = flops();
    constexpr cudnnRNNMode_t kCells[] = {CUDNN_RNN_RELU, CUDNN_RNN_TANH, CUDNN_LSTM, CUDNN_GRU};
    // With float32 data, the default lets products round their factors to TF32.
    const bool may_round = DType(spec.get("precision")) != DType::float32 || spec.get("tf32");
    ZOO_CHECK(cudnnSetDropoutDescriptor, dropout_, dnn_handle(), 0.f, nullptr, 0, 0);
    // "No projection" is the hidden size. The header says 0, which the library refuses.
    ZOO_CHECK(cudnnSetRNNDescriptor_v8, layer_, CUDNN_RNN_ALGO_STANDARD, kCells[int(cell)],
              CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT,
              CUDNN_DATA_FLOAT, may_round ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH, int(inputs),
              int(hidden), int(hidden), 1, dropout_, CUDNN_RNN_PADDED_IO_ENABLED);
    describe_sequences(input_, inputs);
    describe_sequences(output_, hidden);
    const int sizes[] = {1, int(batch), int(hidden)};
    const int strides[] = {int(batch * hidden), int(hidden), 1};
    ZOO_CHECK(cudnnSetTensorNdDescriptor, state_, CUDNN_DATA_FLOAT, 3, sizes, strides);
    ZOO_CHECK(cudnnGetRNNWeightSpaceSize, dnn_handle(), layer_, &weight_bytes_);
    ZOO_CHECK(cudnnGetRNNTempSpaceSizes, dnn_handle(), layer_, mode_, input_, &scratch_bytes_,
              &reserve_bytes_);
    kept_bytes = padded(weight_bytes_) + reserve_bytes_;
    workspace_bytes = scratch_bytes_;
    find_pieces();
  }

  // Calls visit(ours, cuDNN's, bytes) for each stretch of the weights.
  template <class Visit>
  void each_piece(std::array<float*, 3> ours, void* space, const Visit& visit) const {
    for (const Piece& piece : pieces_) {
      visit(ours[piece.tensor] + piece.start, static_cast<float*>(space) + piece.place,
            piece.size * sizeof(float));
    }
  }

  const int32_t* lengths() const { return reinterpret_cast<const int32_t*>(lengths_.data()); }
  float* cell_state(float* state) const { return states == 2 ? state + batch * hidden : nullptr; }
  void* reserve_in(float* kept) const {
    return reserve_bytes_ ? kept + padded(weight_bytes_) / sizeof(float) : nullptr;
  }

  cudnnForwardMode_t mode_;
  ZOO_DESCRIBED(Dropout) dropout_;
  ZOO_DESCRIBED(RNN) layer_;
  ZOO_DESCRIBED(RNNData) input_, output_;
  ZOO_DESCRIBED(Tensor) state_;
  size_t weight_bytes_ = 0, scratch_bytes_ = 0, reserve_bytes_ = 0;

 private:
  // Floats of the input's weights, the hidden weights or the biases, and their place with cuDNN.
  struct Piece {
    int64_t tensor, start, place, size;
  };

  void describe_sequences(cudnnRNNDataDescriptor_t descriptor, int64_t features) const {
    ZOO_CHECK(cudnnSetRNNDataDescriptor, descriptor, CUDNN_DATA_FLOAT,
              CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED, int(steps), int(batch), int(features),
              host_lengths_.data(), nullptr);
  }

  // cuDNN numbers the input's gates and then the hidden state's, each in PyTorch's order.
  void find_pieces() {
    const Memory space(weight_bytes_);
    const ZOO_DESCRIBED(Tensor) matrix_form, bias_form;
    const auto add = [&](int64_t tensor, int64_t number, void* address, int64_t size) {
      const int64_t place = static_cast<float*>(address) - reinterpret_cast<float*>(space.data());
      for (Piece& piece : pieces_) {
        const bool follows =
            piece.start + piece.size == number * size && piece.place + piece.size == place;
        if (piece.tensor == tensor && follows) return void(piece.size += size);
      }
      pieces_.push_back({tensor, number * size, place, size});
    };
    for (int i = 0; i < 2 * gates; ++i) {
      void *matrix = nullptr, *bias = nullptr;
      ZOO_CHECK(cudnnGetRNNWeightParams, dnn_handle(), layer_, 0, weight_bytes_, space.data(), i,
                matrix_form, &matrix, bias_form, &bias);
      add(i / gates, i % gates, matrix, hidden * (i < gates ? inputs : hidden));
      add(2, i, bias, hidden);
    }
  }

  std::vector<int32_t> host_lengths_;
  Memory lengths_;
  std::vector<Piece> pieces_;
};

class Forward : public Layer {
 public:
  explicit Forward(const KernelSpec& spec) : Layer(spec) {}

  void run(Arguments arguments, std::byte* workspace) const override {
    const auto t = named<RecurrentTensors>(arguments);
    each_piece({t.input_weight, t.hidden_weight, t.biases}, t.kept,
               [](float* ours, float* theirs, size_t bytes) { copy(theirs, ours, bytes); });
    ZOO_CHECK(cudnnRNNForward, dnn_handle(), layer_, mode_, lengths(), input_, t.input, output_,
              t.output, state_, t.state, t.final_state, state_, cell_state(t.state),
              cell_state(t.final_state), weight_bytes_, t.kept, scratch_bytes_, workspace,
              reserve_bytes_, reserve_in(t.kept));
  }
};

class InputGrad : public Layer {
 public:
  explicit InputGrad(const KernelSpec& spec) : Layer(spec) {}

  void run(Arguments arguments, std::byte* workspace) const override {
    const auto t = named<RecurrentInputGradTensors>(arguments);
    ZOO_CHECK(cudnnRNNBackwardData_v8, dnn_handle(), layer_, lengths(), output_, t.output,
              t.output_grad, input_, t.input_grad, state_, t.state, t.final_state_grad,
              t.state_grad, state_, cell_state(t.state), cell_state(t.final_state_grad),
              cell_state(t.state_grad), weight_bytes_, t.kept, scratch_bytes_, workspace,
              reserve_bytes_, reserve_in(t.kept));
  }
};

class WeightGrad : public Layer {
 public:
  explicit WeightGrad(const KernelSpec& spec) : Layer(spec) {}

  // The weights that were kept have done their work, so their gradients take their place.
  void run(Arguments arguments, std::byte* workspace) const override {
    const auto t = named<RecurrentWeightGradTensors>(arguments);
    // The library has no CUDNN_WGRAD_MODE_SET, though the header names it.
    ZOO_CHECK(cudaMemsetAsync, t.kept, 0, weight_bytes_, stream());
    ZOO_CHECK(cudnnRNNBackwardWeights_v8, dnn_handle(), layer_, CUDNN_WGRAD_MODE_ADD, lengths(),
              input_, t.input, state_, t.state, output_, t.output, weight_bytes_, t.kept,
              scratch_bytes_, workspace, reserve_bytes_, reserve_in(t.kept));
    each_piece({t.input_weight_grad, t.hidden_weight_grad, t.biases_grad}, t.kept, copy);
  }
};

}  // namespace

std::unique_ptr<Kernel> prepare_recurrent(const KernelSpec& spec) {
  return std::make_unique<Forward>(spec);
}

std::unique_ptr<Kernel> prepare_recurrent_input_grad(const KernelSpec& spec) {
  return std::make_unique<InputGrad>(spec);
}

std::unique_ptr<Kernel> prepare_recurrent_weight_grad(const KernelSpec& spec) {
  return std::make_unique<WeightGrad>(spec);
}

}  // namespace zoo::cuda
