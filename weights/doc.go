// Package weights reads and writes the files that hold tensors: safetensors, NumPy's .npy and .npz,
// and the ELF object that carries a package's weights.
//
// It is not a supported API. It cannot be internal, since the compiler, the runtime and the wrapper
// all import it.
package weights
