// Package runtime loads and runs the packages that aotpack builds. It needs only the NVIDIA driver,
// which it opens at run time, and no cgo.
//
// A [Package] is the files. Loading it on a device gives a [Model], which holds the kernels and
// weights. A [Session] holds what one run needs; give each concurrent caller its own, or let a [Pool]
// share sessions among any number of goroutines, on one GPU or several.
//
// A [State] holds what a model keeps between runs, and a [Call] runs any of its entries on one.
// A [Batch] generates tokens.
//
// Every method may be called from any goroutine. The runtime works in the device's primary context,
// unless it is given another, and leaves whatever context the calling thread had current as it was.
//
// A context.Context is consulted between steps: a run that has reached the device is not interrupted,
// unless it stops to test a predicate.
package runtime
