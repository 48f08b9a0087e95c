package scheduler

const (
	// minRunsPerWorker is about where a worker starts to pay for its copy of the
	// index. A run costs one search, however many instances it has.
	minRunsPerWorker = 16
	// minNodesPerWorker keeps the best node of a stripe nearly as good as the best
	// of all.
	minNodesPerWorker = 128
)

// propose has the workers plan the runs ahead of the applier. Each takes a share,
// on its own snapshot of the index, and sees only its own placements. Each also
// keeps to its own stripe of nodes: a best fit would send them all to the same few.
func (s *Scheduler) propose(runs []*run) {
	workers := min(len(s.workers), len(runs)/minRunsPerWorker, s.nodes.index.tree.Len()/minNodesPerWorker)
	if workers < 2 {
		return
	}
	for i, worker := range s.workers[:workers] {
		worker.placed = nil
		worker.index, worker.stripe = s.nodes.index.snapshot(), stripe{uint32(i), uint32(workers)}
	}
	s.parallel(workers, func(i int) {
		worker := s.workers[i]
		for _, r := range runs[i*len(runs)/workers : (i+1)*len(runs)/workers] {
			worker.begin(r)
			for _, d := range r.demands {
				proposal, found := worker.place(d.instance())
				if !found {
					break
				}
				r.proposals = append(r.proposals, proposal)
			}
			worker.end()
		}
		worker.index = nil
	})
}
