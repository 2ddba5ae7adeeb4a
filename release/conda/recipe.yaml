# The CPU build as a conda package: rattler-build build --recipe release/conda --channel conda-forge
package:
  name: zoo-engine
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  script:
    # Every instruction set, unless ZOO_ISAS names fewer.
    env:
      ZOO_ISAS: ${{ env.get("ZOO_ISAS", default="all") }}
    content: |
      export CMAKE_GENERATOR=Ninja CMAKE_ARGS="$CMAKE_ARGS -DZOO_ISAS=$ZOO_ISAS"
      $PYTHON -m pip install --no-deps --no-build-isolation .
  python:
    entry_points:
      - zoo = zoo.cli:main

requirements:
  build:
    - ${{ compiler("cxx") }}
    - cmake >=3.26
    - ninja
  host:
    - python
    - pip
    - pybind11 >=2.13
    - scikit-build-core >=1.0
  run:
    - python
    - filelock >=3.13
    - huggingface_hub >=0.26
    - matplotlib-base >=3.8.4
    - ml_dtypes >=0.5,!=0.7.0
    - numpy >=2.1
    - onnx >=1.21
    - pillow >=11.3
    - platformdirs >=4
    - protobuf >=4.25.1
    - pydantic >=2.7
    - pyyaml >=6
    - rich >=13.8
    - safetensors >=0.4.5
    - typer >=0.26

tests:
  - python:
      imports:
        - zoo.engine
      pip_check: true
  - script:
      - zoo doctor
      - zoo train resnet --data digits --epochs 1

about:
  summary: A model zoo and benchmark suite on its own small, fast deep-learning engine
  license: Apache-2.0
  license_file: LICENSE
