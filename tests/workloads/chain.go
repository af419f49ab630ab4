// A chain with an inlined function, beside allocation that keeps the collector busy.
package main

import (
	"syscall"
	"time"
)

var (
	sink uint64
	kept [][]byte
)

func inlined(i uint64) { sink = sink*3 + i ^ sink>>7 }

//go:noinline
func leaf() {
	for i := uint64(0); i < 1e5; i++ {
		inlined(i)
	}
}

// On a busy machine, a length of wall time could pass with too few samples.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func middle() {
	for start := cpuTime(); cpuTime()-start < 500*time.Millisecond; {
		leaf()
		kept = append(kept[:0], make([]byte, 1<<16))
	}
}

func main() { middle() }
