package structs

// Usage is what an allocation was measured to use. What its node cannot measure
// is zero.
type Usage struct {
	CPUTime    Duration
	Memory     Bytes // now, without the page cache that the kernel can drop
	MemoryPeak Bytes

	GPUUtilization float64 // from 0 to 1: the mean over its GPUs and its time so far
	GPUMemory      Bytes   // now, over all its GPUs
	GPUMemoryPeak  Bytes
	GPUJoules      float64
}
