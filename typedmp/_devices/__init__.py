"""CPU, CUDA and MPS behind one Protocol."""
