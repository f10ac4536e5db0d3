package onnx

// Limits lie well above real models. They turn a damaged file into a quick refusal.
const (
	maxFileSize   = 1<<31 - 1 // protobuf's own
	maxNodes      = 200_000   // with functions inlined
	maxPrimitives = 500_000   // that the nodes become
	maxNesting    = 32        // of functions and branches
	maxFields     = 1 << 22   // in the file; each takes far more memory than its bytes
	// Functions repeat what their nodes hold. maxNameBytes counts the prefixes that calls add to
	// names, and maxRepeatedBytes the bodies of all calls but the first, and attributes passed on.
	maxOperands      = 1 << 20
	maxNameBytes     = 1 << 27
	maxRepeatedBytes = 1 << 28
	// maxVariadic bounds the inputs, and the outputs, of one node and of the model.
	maxVariadic = 1 << 13
)
