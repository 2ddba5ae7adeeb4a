// cuDNN's recurrent calls, for one layer in one direction, in doubles. The weights lie in an order
// of their own, with gaps, so that the back end has to ask where they are.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "dnn.h"

using Values = std::vector<double>;

struct cudnnDropoutStruct {};
struct cudnnTensorStruct {
  std::vector<int> sizes;
};
struct cudnnRNNDataStruct {
  int64_t steps, batch, features;
};
struct cudnnRNNStruct {
  int64_t features(int64_t id) const { return id < gates ? inputs : hidden; }
  int64_t room() const { return hidden * (inputs + hidden + 1); }
  int64_t bias(int64_t id) const { return (2 * gates - 1 - id) * hidden; }
  int64_t matrix(int64_t id) const { return 2 * gates * hidden + id * room(); }
  int64_t weights() const { return matrix(2 * gates); }
  // The reserve space: for each sequence and step, each matrix's results, and the old cell state.
  int64_t row() const { return (2 * gates + 1) * hidden; }

  cudnnRNNMode_t cell;
  int64_t gates, inputs, hidden;
  bool is_tf32;
};

namespace {

constexpr size_t kWorkspace = 512;
constexpr auto kSuccess = CUDNN_STATUS_SUCCESS;

Values get(const void* address, int64_t count) {
  return address ? emulator::read(address, zoo::DType::float32, count, 4) : Values(count);
}

void put(void* address, const Values& values) {
  if (address) emulator::write(address, zoo::DType::float32, values, 4);
}

// One unit's new hidden and cell states. `in` has the matrices' results, the old cell state and the
// old hidden state.
std::pair<double, double> step(const cudnnRNNStruct& rnn, const Values& in) {
  const auto sum = [&](int gate) { return in[gate] + in[rnn.gates + gate]; };
  const auto open = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
  if (rnn.cell == CUDNN_RNN_RELU) return {sum(0) < 0 ? 0 : sum(0), 0};
  if (rnn.cell == CUDNN_RNN_TANH) return {std::tanh(sum(0)), 0};
  if (rnn.cell == CUDNN_GRU) {
    return {(1 - open(1)) * std::tanh(in[2] + open(0) * in[5]) + open(1) * in[7], 0};
  }
  const double memory = open(1) * in[8] + open(0) * std::tanh(sum(2));
  return {open(3) * std::tanh(memory), memory};
}

struct Call {
  // Calls visit(is_input, weight, factor, result) with the positions of each term of a row.
  template <class Visit>
  void each_term(int64_t row, const Visit& visit) const {
    for (int64_t id = 0; id < 2 * rnn.gates; ++id) {
      const int64_t features = rnn.features(id);
      for (int64_t i = 0; i < rnn.hidden * features; ++i) {
        visit(id < rnn.gates, rnn.matrix(id) + i, row * features + i % features,
              row * rnn.row() + id * rnn.hidden + i / features);
      }
    }
  }

  Values unit(const Values& reserve, const Values& states, int64_t row, int64_t i) const {
    Values in;
    for (int64_t at = i; at < rnn.row(); at += rnn.hidden)
      in.push_back(reserve[row * rnn.row() + at]);
    in.push_back(states[row * rnn.hidden + i]);
    return in;
  }

  // The hidden state before each row, and then the last ones.
  Values states(const void* hx, const void* y) const {
    Values all = get(hx, batch * rnn.hidden);
    const Values later = get(y, rows * rnn.hidden);
    all.insert(all.end(), later.begin(), later.end());
    return all;
  }

  cudnnRNNStruct rnn;
  int64_t batch, rows;
};

template <class Work>
cudnnStatus_t run(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnRNNDataDescriptor_t x,
                  cudnnRNNDataDescriptor_t y, cudnnTensorDescriptor_t h, size_t weight_bytes,
                  size_t workspace_bytes, void* workspace, Work work) {
  const bool fits = x->features == rnn->inputs && y->features == rnn->hidden &&
                    x->steps == y->steps && x->batch == y->batch &&
                    h->sizes == std::vector<int>{1, int(x->batch), int(rnn->hidden)} &&
                    weight_bytes >= size_t(4 * rnn->weights()) && workspace_bytes >= kWorkspace;
  if (!fits) return CUDNN_STATUS_BAD_PARAM;
  emulator::enqueue(handle->stream, [=, call = Call{*rnn, x->batch, x->steps * x->batch}] {
    emulator::write(workspace, zoo::DType::uint8, Values(kWorkspace, 255), 16);
    work(call);
  });
  return kSuccess;
}

}  // namespace

#define LIFETIME(kind)                                                                 \
  cudnnStatus_t cudnnCreate##kind##Descriptor(cudnn##kind##Descriptor_t* created) {    \
    return *created = new cudnn##kind##Struct{}, kSuccess;                             \
  }                                                                                    \
  cudnnStatus_t cudnnDestroy##kind##Descriptor(cudnn##kind##Descriptor_t descriptor) { \
    return delete descriptor, kSuccess;                                                \
  }
LIFETIME(Dropout)
LIFETIME(Tensor)
LIFETIME(RNN)
LIFETIME(RNNData)

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t, cudnnHandle_t, float dropout,
                                        void*, size_t, unsigned long long) {
  return dropout == 0 ? kSuccess : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t, int rank,
                                         const int sizes[], const int strides[]) {
  tensor->sizes.assign(sizes, sizes + rank);
  const bool is_dense = rank == 3 && strides[2] == 1 && strides[1] == sizes[2];
  return is_dense && strides[0] == sizes[1] * sizes[2] ? kSuccess : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t,
                                       cudnnRNNMode_t cell, cudnnRNNBiasMode_t biases,
                                       cudnnDirectionMode_t direction, cudnnRNNInputMode_t input,
                                       cudnnDataType_t type, cudnnDataType_t, cudnnMathType_t math,
                                       int32_t inputs, int32_t hidden, int32_t projection,
                                       int32_t layers, cudnnDropoutDescriptor_t, uint32_t) {
  const int gates = cell == CUDNN_LSTM ? 4 : (cell == CUDNN_GRU ? 3 : 1);
  *rnn = {cell, gates, inputs, hidden, math != CUDNN_FMA_MATH};
  const bool is_known = biases == CUDNN_RNN_DOUBLE_BIAS && direction == CUDNN_UNIDIRECTIONAL &&
                        input == CUDNN_LINEAR_INPUT && type == CUDNN_DATA_FLOAT;
  return is_known && projection == hidden && layers == 1 ? kSuccess : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t,
                                        cudnnRNNDataLayout_t layout, int steps, int batch,
                                        int features, const int lengths[], void*) {
  *data = {steps, batch, features};
  const bool is_full = std::count(lengths, lengths + batch, steps) == batch;
  const bool is_known = is_full && layout != CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED;
  return is_known ? kSuccess : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t, cudnnRNNDescriptor_t rnn, size_t* bytes) {
  return *bytes = 4 * rnn->weights(), kSuccess;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                        size_t* workspace, size_t* reserve) {
  *reserve = mode == CUDNN_FWD_MODE_TRAINING ? 4 * x->steps * x->batch * rnn->row() : 0;
  return *workspace = kWorkspace, kSuccess;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t rnn, int32_t, size_t,
                                      const void* space, int32_t id, cudnnTensorDescriptor_t,
                                      void** matrix, cudnnTensorDescriptor_t, void** bias) {
  float* weights = static_cast<float*>(const_cast<void*>(space));
  return *matrix = weights + rnn->matrix(id), *bias = weights + rnn->bias(id), kSuccess;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                              cudnnForwardMode_t mode, const int32_t[],
                              cudnnRNNDataDescriptor_t x_form, const void* x,
                              cudnnRNNDataDescriptor_t y_form, void* y,
                              cudnnTensorDescriptor_t h_form, const void* hx, void* hy,
                              cudnnTensorDescriptor_t, const void* cx, void* cy,
                              size_t weight_bytes, const void* weight_space, size_t workspace_bytes,
                              void* workspace, size_t, void* reserve_space) {
  const auto work = [=](const Call& call) {
    const auto& [rnn, batch, rows] = call;
    const int64_t size = rnn.hidden;
    Values weights = get(weight_space, rnn.weights()), given = get(x, rows * rnn.inputs);
    Values states = call.states(hx, nullptr), memory = get(cx, batch * size);
    Values reserve(rows * rnn.row());
    if (rnn.is_tf32) emulator::round_to_tf32(given);
    for (int64_t row = 0; row < rows; ++row) {
      double* own = &reserve[row * rnn.row()];
      for (int64_t id = 0; id < 2 * rnn.gates; ++id) {
        std::copy_n(&weights[rnn.bias(id)], size, own + id * size);
      }
      std::copy_n(&memory[row % batch * size], size, own + 2 * rnn.gates * size);
      call.each_term(row, [&](bool is_input, int64_t weight, int64_t factor, int64_t result) {
        reserve[result] += weights[weight] * (is_input ? given : states)[factor];
      });
      for (int64_t i = 0; i < size; ++i) {
        std::tie(states[(batch + row) * size + i], memory[row % batch * size + i]) =
            step(rnn, call.unit(reserve, states, row, i));
      }
    }
    put(y, {states.begin() + batch * size, states.end()});
    put(hy, {states.end() - batch * size, states.end()});
    put(cy, memory);
    if (mode == CUDNN_FWD_MODE_TRAINING) put(reserve_space, reserve);
  };
  return run(handle, descriptor, x_form, y_form, h_form, weight_bytes, workspace_bytes, workspace,
             work);
}

// The reserve space is left holding gradients. Each cell's come from central differences.
cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                                      const int32_t[], cudnnRNNDataDescriptor_t y_form,
                                      const void* y, const void* dy,
                                      cudnnRNNDataDescriptor_t x_form, void* dx,
                                      cudnnTensorDescriptor_t h_form, const void* hx,
                                      const void* dhy, void* dhx, cudnnTensorDescriptor_t,
                                      const void*, const void* dcy, void* dcx, size_t weight_bytes,
                                      const void* weight_space, size_t workspace_bytes,
                                      void* workspace, size_t, void* reserve_space) {
  const auto work = [=](const Call& call) {
    const auto& [rnn, batch, rows] = call;
    const int64_t size = rnn.hidden;
    const Values weights = get(weight_space, rnn.weights()), states = call.states(hx, y);
    const Values last = get(dhy, batch * size);
    Values reserve = get(reserve_space, rows * rnn.row()), input_grad(rows * rnn.inputs);
    Values state_grad = call.states(nullptr, dy), memory_grad = get(dcy, batch * size);
    for (int64_t i = 0; i < batch * size; ++i) state_grad[rows * size + i] += last[i];
    for (int64_t row = rows - 1; row >= 0; --row) {
      for (int64_t i = 0; i < size; ++i) {
        const Values in = call.unit(reserve, states, row, i);
        double& memory = memory_grad[row % batch * size + i];
        Values slopes(in.size());
        for (size_t k = 0; k < in.size(); ++k) {
          for (const double change : {-1e-6, 1e-6}) {
            Values moved = in;
            moved[k] += change;
            const auto [h, c] = step(rnn, moved);
            slopes[k] += (h * state_grad[(batch + row) * size + i] + c * memory) / (2 * change);
          }
        }
        for (int64_t k = 0; k < 2 * rnn.gates; ++k)
          reserve[row * rnn.row() + k * size + i] = slopes[k];
        memory = slopes[2 * rnn.gates];
        state_grad[row * size + i] += slopes.back();
      }
      call.each_term(row, [&](bool is_input, int64_t weight, int64_t factor, int64_t result) {
        (is_input ? input_grad : state_grad)[factor] += weights[weight] * reserve[result];
      });
    }
    put(dx, input_grad);
    put(dhx, {state_grad.begin(), state_grad.begin() + batch * size});
    put(dcx, memory_grad);
    put(reserve_space, reserve);
  };
  return run(handle, descriptor, x_form, y_form, h_form, weight_bytes, workspace_bytes, workspace,
             work);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, cudnnWgradMode_t mode, const int32_t[],
    cudnnRNNDataDescriptor_t x_form, const void* x, cudnnTensorDescriptor_t h_form, const void* hx,
    cudnnRNNDataDescriptor_t y_form, const void* y, size_t weight_bytes, void* gradient_space,
    size_t workspace_bytes, void* workspace, size_t, void* reserve_space) {
  if (mode != CUDNN_WGRAD_MODE_ADD) return CUDNN_STATUS_NOT_SUPPORTED;
  const auto work = [=](const Call& call) {
    const auto& [rnn, batch, rows] = call;
    const Values given = get(x, rows * rnn.inputs), states = call.states(hx, y);
    const Values reserve = get(reserve_space, rows * rnn.row());
    Values grads = get(gradient_space, rnn.weights());
    for (int64_t row = 0; row < rows; ++row) {
      call.each_term(row, [&](bool is_input, int64_t weight, int64_t factor, int64_t result) {
        grads[weight] += reserve[result] * (is_input ? given : states)[factor];
      });
      for (int64_t i = 0; i < 2 * rnn.gates * rnn.hidden; ++i) {
        grads[rnn.bias(i / rnn.hidden) + i % rnn.hidden] += reserve[row * rnn.row() + i];
      }
    }
    put(gradient_space, grads);
  };
  return run(handle, descriptor, x_form, y_form, h_form, weight_bytes, workspace_bytes, workspace,
             work);
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  emulator::enqueue(stream,
                    [=] { emulator::write(address, zoo::DType::uint8, Values(bytes, value), 1); });
  return cudaSuccess;
}
