package target

// Costs are what the cost models know of a GPU. Times are in nanoseconds.
type Costs struct {
	// Fitted is set if the figures come from measurements, and so can tell near rivals apart.
	Fitted bool

	Multiprocessors int64
	// InClusters is how many of them clusters of more than two blocks can use.
	InClusters int64

	SIMT, MMA, WGMMA Unit
	FedMMA           Unit // mma.sync in warps that leave the loading to others
	TCGen05          Unit

	// Rates of one multiprocessor, in a nanosecond.
	LoadBytes, CopyBytes, TMABytes float64 // into shared memory: through registers, by cp.async and by TMA
	Instructions                   float64 // of an epilogue, for single elements

	// Rates of the whole device.
	L2Bytes, MemoryBytes float64

	MemoryLatency float64 // of a stage, while the memory is busy
	Launch        float64
	ColdStart     float64 // what a launch loses if it cannot start beside the one before it
	HeadStart     float64 // what it gains if each block does, on a multiprocessor of its own
	Step          float64 // the synchronisation in one step of k
	EmptyLine     float64 // TMA's time for a line that is out of range
	ByteToll      float64 // what a byte from L2 costs even where it is not the limit, chiefly in power
	Straddle      float64 // the factor on traffic from L2 when rows do not start with its lines
	Tile          float64 // from a tile's last product to its first store
	Store         float64 // the instructions that any epilogue needs, for each element
	DirectStore   float64 // the same, if the accumulators need no trip through shared memory
	Cluster       float64
	ColdCluster   float64 // what a cluster adds to a ColdStart
	PartialSums   float64 // for each element that a block sends to its cluster
}

// A Unit is one way to multiply matrices.
type Unit struct {
	Products float64 // multiply-adds of one multiprocessor, in a nanosecond
	Latency  float64 // from the request for a stage to the next request for it
}

// h200 was fitted to gemm's BenchmarkSweep. Its figures are what predicts best, and not measurements
// of each part alone.
var h200 = Costs{
	Fitted: true, Multiprocessors: 132, InClusters: 112,
	SIMT: Unit{166, 870}, MMA: Unit{1900, 760}, WGMMA: Unit{3530, 320},
	FedMMA:    Unit{2300, 320}, // a guess, on which no choice for this GPU rests
	LoadBytes: 22, CopyBytes: 76, TMABytes: 200, Instructions: 185,
	L2Bytes: 21000, MemoryBytes: 3150,
	MemoryLatency: 1500, Launch: 40, ColdStart: 25, HeadStart: 375, Step: 34, EmptyLine: 5,
	ByteToll: 0.0003, Straddle: 2.6, Tile: 1050, Store: 15, DirectStore: 7, Cluster: 160, ColdCluster: 300, PartialSums: 0.17,
}

// a100 is scaled from a data sheet. It stands for every GPU without figures of its own, so that those
// share their kernels' sources.
var a100 = func() Costs {
	c := h200
	c.Fitted, c.Multiprocessors, c.SIMT.Products, c.MMA.Products = false, 108, 85, 1300
	c.Instructions, c.L2Bytes, c.MemoryBytes = 90, 4000, 1700
	return c
}()

// b200 is scaled from a data sheet, and from published times of other kernels.
var b200 = func() Costs {
	c := h200
	c.Fitted, c.Multiprocessors, c.InClusters, c.MemoryBytes = false, 148, 132, 5500
	c.MMA.Products, c.FedMMA.Products = 1650, 2000
	c.TCGen05 = Unit{2 * c.WGMMA.Products, c.WGMMA.Latency}
	return c
}()

// rtx5090 is scaled from a data sheet. Its tensor cores sum in float32 at half their rate.
var rtx5090 = func() Costs {
	c := h200
	c.Fitted, c.Multiprocessors, c.InClusters = false, 170, 144
	c.SIMT.Products, c.MMA.Products, c.FedMMA.Products = 210, 680, 820
	c.Instructions, c.L2Bytes, c.MemoryBytes = 240, 8000, 1500
	return c
}()
