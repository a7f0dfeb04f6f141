"""What kernels are made of: the compiler, vectors, and memory that threads share."""
