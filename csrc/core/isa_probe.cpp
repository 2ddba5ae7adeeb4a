// Run by CMake for ZOO_ISAS=native: prints the first of its arguments that this processor supports.
#include <cstdio>

#include "isa_support.h"

int main(int count, char** isas) {
  for (int i = 1; i < count; ++i) {
    if (zoo::processor_supports(isas[i])) return std::fputs(isas[i], stdout) < 0;
  }
  return 1;
}
