package structs

// TenantID names a tenant.
type TenantID uint32

// Tenant is one user in one queue: the unit that limits and fair shares count.
type Tenant struct {
	ID          TenantID
	Queue, User string
	Held        Holdings
	// Pending and Running count its jobs.
	Pending, Running int
}

// DayNumber counts UTC days from 1970.
type DayNumber int32

// DayOf returns the day that t is in.
func DayOf(t Time) DayNumber { return DayNumber(t / Time(Day)) }

// Start is the day's first moment.
func (d DayNumber) Start() Time { return Time(d) * Time(Day) }

// DailyUse is what one tenant's allocations on one model of GPU came to in one day.
type DailyUse struct {
	Day    DayNumber
	Tenant TenantID
	Model  string // empty for tasks with no GPU
	Use
}

// Use is resources over time, in whole numbers so that every replica agrees.
type Use struct {
	// What was held, and of that what was measured to be busy, in thousandths times seconds.
	CPUHeld, CPUUsed, GPUHeld, GPUUsed int64
	MemoryHeld                         int64 // in MiB times seconds
}

// Plus adds two uses.
func (u Use) Plus(v Use) Use {
	return Use{u.CPUHeld + v.CPUHeld, u.CPUUsed + v.CPUUsed, u.GPUHeld + v.GPUHeld, u.GPUUsed + v.GPUUsed, u.MemoryHeld + v.MemoryHeld}
}

// UseByDay calls each with what an allocation came to on each day up to end. What was
// measured, if anything, is spread evenly over its time.
func (a *Allocation) UseByDay(end Time, measured *Usage, each func(DayNumber, Use)) {
	held := a.Grant.Amounts()
	for from := a.Created; from < end; {
		day := DayOf(from)
		to := min(end, (day + 1).Start())
		seconds := to.Sub(from).Std().Seconds()
		use := Use{
			CPUHeld: int64(float64(held.CPUs) * seconds), GPUHeld: int64(float64(held.GPUs) * seconds),
			MemoryHeld: int64(float64(held.Memory/MiB) * seconds),
		}
		if measured != nil {
			use.CPUUsed = int64(float64(measured.CPUTime/Millisecond) * (float64(to-from) / float64(end-a.Created)))
			use.GPUUsed = min(int64(min(measured.GPUUtilization, 1)*float64(len(a.Grant.GPUs))*float64(WholeGPU)*seconds), use.GPUHeld)
		}
		each(day, use)
		from = to
	}
}
