// How a map's work is divided among threads, and the form and the words that say so.
#pragma once

#include <vector>

#include "core/kernel.h"
#include "cuda/launch.h"
#include "cuda/map/form.h"

namespace zoo::cuda {

struct Code : Tape {
  std::vector<Step> steps;
};

struct Form {
  Code code, sequel;
  int words;
};

struct Layout {
  // The programs are the map's own and perhaps its sequel.
  explicit Layout(const std::vector<Program>& programs);

  // The form for tensors whose addresses do not allow packed access. Its results are the same.
  Form unaligned_form() const;

  struct Address {
    int word, argument;
    size_t alignment;
  };

  Form form;
  Grid grid;
  std::vector<int64_t> words;
  std::vector<Address> addresses;  // The words that each run fills in.
  size_t tally_bytes = 0;

 private:
  void divide(const Program& program, int64_t rows);
  void encode(const Program& program, Code& code);
};

}  // namespace zoo::cuda
