# The conda-forge route, with CuPy. From this folder: conda env create -f environment.yml
name: kernlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.15
  - array-api-compat >=1.11
  - beautifulsoup4 >=4.13
  - filelock >=3.13
  - ipython >=8
  - ipywidgets >=8.1
  - jupyterlab >=4.2
  - lazy-loader >=0.4
  - markupsafe >=2.1
  - matplotlib-base >=3.9
  - ml_dtypes >=0.5
  - msgspec >=0.19
  - numba >=0.61
  - numpy >=2.1.2
  - pandas >=2.2.2
  - platformdirs >=4
  - pyarrow >=17
  - python-isal >=1.7
  - threadpoolctl >=3.5
  - tqdm >=4.66
  - traitlets >=5
  # CUDA 13 needs driver 580 or later to run on a GPU. Analysis needs neither.
  - cuda-version =13.0
  - cuda-bindings
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvcc-tools
  - cuda-nvrtc
  - cupy >=14
  - distributed
  - pip
  - pip:
      - nvmath-python>=1.1
      - .
