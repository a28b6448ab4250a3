package limit

import (
	"math"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// fallbackMemory is the size of the budget in a process that has no memory limit.
const fallbackMemory = 512 << 20

// CgroupMemory returns the memory limit of the process's cgroup, or 0 if it has none.
var CgroupMemory = sync.OnceValue(func() int64 {
	limit, _ := memlimit.FromCgroup() // it fails if there is no cgroup, or no limit
	return int64(min(limit, math.MaxInt64))
})

// DefaultMemory returns a third of the process's memory limit. The rest is for
// connections, caches, one overdrawn answer and garbage.
func DefaultMemory() int {
	limit := debug.SetMemoryLimit(-1) // a negative value only reads GOMEMLIMIT
	if limit == math.MaxInt64 {
		limit = CgroupMemory()
	}
	if limit == 0 {
		return fallbackMemory
	}
	return int(limit / 3)
}

// OpenFiles returns how many descriptors the process may have.
func OpenFiles() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return 1024 // the usual default
	}
	return int(min(files.Cur, math.MaxInt32))
}

// ConnectionsFor returns how many connections of clients fit into a number of
// descriptors, if each has one to an upstream beside it. It keeps an eighth of
// the descriptors, and at most 1,024, for processes, providers and the admin port.
func ConnectionsFor(files int) int { return max(1, (files-min(files/8, 1024))/2) }

// A Capacity is the limits that depend on the machine.
type Capacity struct {
	Memory                                  int
	Connections, TenantCalls, TenantStreams int
}

// Fit returns c for a process that may have the given number of descriptors. If
// that leaves fewer connections, a tenant's caps are lowered too, so that one
// tenant cannot hold them all. A Memory of zero becomes DefaultMemory.
func (c Capacity) Fit(files int) Capacity {
	if c.Memory == 0 {
		c.Memory = DefaultMemory()
	}
	if fitting := ConnectionsFor(files); fitting < c.Connections {
		c.Connections = fitting
		c.TenantCalls, c.TenantStreams = min(c.TenantCalls, max(1, fitting/4)), min(c.TenantStreams, max(1, fitting/4))
	}
	return c
}
